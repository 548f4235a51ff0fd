"""Passwords, tokens, identity providers, and what else is on the HTTP port."""

import base64
import hashlib
import json
import time
import urllib.parse

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from harness import execute, wait_until
from rpc import Api, Code
from web import Answer, Server, as_json, fetch, form_of


def new_key():
    return rsa.generate_private_key(65537, 2048)


def login(cluster, file, *flags, **options):
    command = ["login", cluster.client["master"], "--plain-text", *flags]
    return execute("drover", *command, env={"DROVER_CONFIG": str(file)}, **options)


def test_a_session_from_login_to_logout(new_cluster, tmp_path):
    cluster = new_cluster(agents=0)
    cluster.add_user("ann")
    file = tmp_path / "ann.yaml"
    env = {"DROVER_CONFIG": str(file)}
    assert "wrong" in login(cluster, file, "--user", "ann", input="", check=False).stderr
    assert "8 to" in cluster.refusal("user", "password", "ann", input="short")
    cluster.cli("user", "password", "ann", input="first password\r\n")
    login(cluster, file, "--user", "ann", input="first password")
    assert file.stat().st_mode & 0o777 == 0o600 and "first password" not in file.read_text()

    elsewhere = Api(
        cluster, Api(cluster, "")("Login", user="ann", password="first password").secret
    )
    wrong = execute("drover", "user", "password", env=env, input="guess\nnew password", check=False)
    assert "old password is wrong" in wrong.stderr
    execute("drover", "user", "password", env=env, input="first password\nnew password")
    assert elsewhere.code("GetCluster") == Code.UNAUTHENTICATED
    assert b"$argon2id$" in bytes.fromhex(
        cluster.sql("SELECT encode(string_agg(record, ''), 'hex') FROM drover.directory")
    )
    kept = file.read_text()
    execute("drover", "logout", env=env)
    file.write_text(kept)
    assert "does not accept" in execute("drover", "list", "jobs", env=env, check=False).stderr


def test_tokens_expire_and_are_revoked_and_end_with_their_user(new_cluster):
    cluster = new_cluster(agents=0)
    ann = cluster.add_user("ann")
    assert "max_lifespan_days" in ann.refusal("token", "create", "--lifetime", "31d")
    brief = ann.with_token(ann.cli("token", "create", "--lifetime", "1s").stdout.strip())
    wait_until(lambda: brief.cli("list", "jobs", check=False).returncode)
    made = ann.json("token", "create")
    ann.with_token(made["secret"]).cli("list", "jobs")
    assert made["secret"] not in cluster.sql("SELECT * FROM drover.tokens")
    ann.cli("token", "revoke", made["id"])
    assert "does not accept" in ann.with_token(made["secret"]).refusal("list", "jobs")
    cluster.cli("user", "set", "ann", "--disable")
    assert "does not accept" in ann.refusal("list", "jobs")


class Provider(Server):
    """The code flow of OpenID Connect Core 1.0, with discovery and PKCE."""

    def __init__(self):
        super().__init__()
        self.key = self.signer = new_key()
        self.claims = {}
        self.scopes = ["openid", "profile", "email"]

    def answer(self, request):
        if request.route == "/.well-known/openid-configuration":
            routes = ("authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint")
            own = {"issuer": self.url, "scopes_supported": self.scopes}
            return as_json(own | {name: f"{self.url}/{name}" for name in routes})
        if request.route == "/jwks_uri":
            return as_json(
                {"keys": [json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key()))]}
            )
        if request.route == "/userinfo_endpoint":
            return as_json({"sub": "1", "groups": self.groups})
        form = form_of(request.body.decode())
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        if (
            base64.urlsafe_b64encode(digest).decode().rstrip("=") != self.asked["code_challenge"]
            or request.headers["authorization"] != "Basic " + base64.b64encode(b"drover:s").decode()
            or (form["code"], form["redirect_uri"]) != ("code", self.asked["redirect_uri"])
        ):
            return Answer(400)
        claims = {"iss": self.url, "aud": "drover", "sub": "1", "exp": int(time.time()) + 600}
        claims |= {"nonce": self.asked["nonce"], "email": "ann@example.org", "uid": 1234}
        token = jwt.encode(claims | self.claims, self.signer, "RS256")
        return as_json({"id_token": token, "access_token": "access"})

    def browse(self, cluster, groups=(), cookie=None, query=""):
        self.groups = groups
        begun = fetch(cluster.client["http"] + "/oidc/sso" + query).headers
        self.asked = form_of(urllib.parse.urlsplit(begun["location"]).query)
        url = f"{cluster.client['http']}/oidc/callback?code=code&state={self.asked['state']}"
        return fetch(url, cookie=begun["set-cookie"].split(";")[0] if cookie is None else cookie)


def test_only_scopes_that_the_provider_has_are_asked_for(new_cluster):
    with Provider() as provider:
        oidc = {
            "enabled": True,
            "idp_sso_url": provider.url,
            "idp_recipient_url": "http://127.0.0.1",
        }
        oidc |= {"client_id": "drover", "client_secret": "s", "groups_attribute_name": "groups"}
        cluster = new_cluster(agents=0, config={"oidc": oidc})

        def asked():
            provider.browse(cluster)
            return provider.asked["scope"]

        assert asked() == "openid profile email"
        provider.scopes.append("groups")
        assert asked() == "openid profile email groups"
        changes = {"exclude_groups_scope": True, "extra_scopes": ["teams"]}
        cluster.reload(lambda settings: settings["oidc"].update(changes))
        assert asked() == "openid profile email teams"


def test_openid_connect(new_cluster, tmp_path):
    with Provider() as provider:
        oidc = {
            "enabled": True,
            "idp_sso_url": provider.url,
            "idp_recipient_url": "http://127.0.0.1",
            "client_id": "drover",
            "client_secret": "s",
            "groups_attribute_name": "groups",
            "agent_uid_attribute_name": "uid",
        }
        cluster = new_cluster(agents=0, config={"oidc": oidc})
        assert provider.browse(cluster).status == 403
        cluster.reload(lambda settings: settings["oidc"].update(auto_provision_users=True))
        provider.browse(cluster, ["old"])
        code = provider.browse(cluster, ["new"]).body.split()[-1].decode()
        assert "ann@example.org" in login(cluster, tmp_path / "f", "--sso", input=code).stdout
        assert "used" in login(cluster, tmp_path / "f", "--sso", input=code, check=False).stderr
        groups = {group["name"]: group["members"] for group in cluster.json("group", "list")}
        assert groups == {"old": [], "new": ["ann@example.org"]}
        assert "1234:1234" in cluster.cli("user", "list").stdout

        assert json.loads(fetch(cluster.client["http"] + "/logins.json").body)["oidc"]
        place, code = provider.browse(cluster, query="?console").headers["location"].split("=")
        assert place == "/#/?code"
        assert "ann@example.org" in login(cluster, tmp_path / "f", "--sso", input=code).stdout

        assert provider.browse(cluster, cookie="").status == 403
        for provider.claims in (
            {"aud": "another"},
            {"iss": "http://127.0.0.2"},
            {"nonce": "old"},
            {"exp": 1},
            {"email_verified": False},
            {"email": "admin"},
        ):
            assert provider.browse(cluster).status in (401, 403), provider.claims
        provider.claims, provider.signer = {}, new_key()
        assert provider.browse(cluster).status == 401


def test_external_sessions(new_cluster):
    key, now = new_key(), int(time.time())
    public = key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    void = {"invalidationTimes": {"gone": {"logout": "2999-01-01T00:00:00Z"}}}

    def info(role="user", signer=key, algorithm="RS256", **more):
        claims = {"Email": "ann@example.org", "UserID": "u", "iat": now, "exp": now + 600}
        claims["OrgRoles"] = {"org": {"ClusterRoles": {"here": role}}}
        token = jwt.encode(claims | more, signer, algorithm)
        return fetch(cluster.client["http"] + "/v1/GetCluster", cookie=f"det_jwt={token}").status

    with Server(lambda request: as_json(void)) as server:
        sessions = {"jwt_key": public.decode(), "org_id": "org", "cluster_id": "here"}
        sessions |= {"login_uri": server.url + "/login", "invalidation_uri": server.url}
        cluster = new_cluster(agents=0, config={"__internal": {"external_sessions": sessions}})
        wait_until(lambda: info(UserID="gone") == 401)
    for role in ("admin", "user"):
        assert info(role) == 200
        assert cluster.json("user", "list")[1]["admin"] == (role == "admin")
    assert (info("none"), info(Email="admin")) == (403, 403)
    assert info(exp=1) == info(signer=new_key()) == info(signer=None, algorithm="none") == 401
    page = fetch(cluster.client["http"] + "/v1/GetCluster", accept="text/html")
    assert (page.status, page.headers["location"]) == (302, sessions["login_uri"])


def test_a_proxied_server_learns_the_user_and_not_the_token(new_cluster):
    def echo(request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        return as_json([request.command, request.path, request.body.decode(), headers])

    with Server(echo) as server:
        proxied = [{"path_prefix": "/tool", "destination": server.url + "/base"}]
        cluster = new_cluster(agents=0, config={"__internal": {"proxied_servers": proxied}})
        base, token = cluster.client["http"], "Bearer " + cluster.client["token"]
        answer = fetch(base + "/tool/a?b=c", "POST", "d", authorization=token, x_forwarded_user="x")
        *request, headers = json.loads(answer.body)
        assert request == ["POST", "/base/a?b=c", "d"]
        assert headers["x-forwarded-user"] == "admin" and "authorization" not in headers
        assert fetch(base + "/tool/%2e%2e/x", authorization=token).status == 400
        assert fetch(base + "/toolbox", authorization=token).status == 404
    assert fetch(base + "/tool", authorization=token).status == 502
