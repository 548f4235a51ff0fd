"""Stand-ins for cloud storage, which keep to the services' API documents."""

import base64
import hashlib
import hmac
import json
import re
import urllib.parse
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from web import Answer, Server, as_json, form_of


def error(status, code):
    return Answer(status, f"<Error><Code>{code}</Code></Error>".encode())


class Bucket(Server):
    """What the services have in common. The bucket's name is "saved"."""

    env = None
    # So that listings take several pages.
    PAGE = 3

    def __init__(self):
        super().__init__()
        self.objects = {}
        self.parts = {}
        # So many of the next requests fail.
        self.outages = 0

    def answer(self, request):
        if self.outages > 0:
            self.outages -= 1
            return error(503, "SlowDown")
        if not self.is_authorized(request):
            return error(403, "AccessDenied")
        if request.route.endswith("/saved"):
            return self.list(request.query)
        name = urllib.parse.unquote(request.route).split("/saved/", 1)[1]
        if request.command == "PUT" and not {"uploadId", "comp"} & set(request.query):
            return self.put(request, name)
        if request.command in ("PUT", "POST") or "uploadId" in request.query:
            return self.write(request, name)
        if name not in self.objects:
            return error(404, "NoSuchKey")
        if request.command == "DELETE":
            del self.objects[name]
            return Answer(202)
        data = self.objects[name]
        if "range" not in request.headers:
            return Answer(200, data)
        first, last = map(int, re.findall(r"\d+", request.headers["range"]))
        if first >= len(data):
            return error(416, "InvalidRange")
        last = min(last, len(data) - 1)
        return Answer(
            206, data[first : last + 1], {"content-range": f"bytes {first}-{last}/{len(data)}"}
        )

    def put(self, request, name):
        self.objects[name] = request.body
        return Answer()

    def names(self):
        return sorted(self.objects)

    def page(self, prefix, token):
        """Returns names with sizes, and the token for the next page if there is one."""
        after = base64.b64decode(token).decode()
        rest = sorted(each for each in self.objects.copy().items() if each[0] > after)
        rest = [(name, len(data)) for name, data in rest if name.startswith(prefix)]
        more = len(rest) > self.PAGE
        token = base64.b64encode(rest[self.PAGE - 1][0].encode()).decode() if more else ""
        return rest[: self.PAGE], token


class Multipart(Bucket):
    def list(self, query):
        """Version 2, and for boto3 the first, whose marker is a key."""
        marker = base64.b64encode(query.get("marker", "").encode())
        start = query.get("continuation-token", "") if query.get("list-type") == "2" else marker
        found, token = self.page(query["prefix"], start)
        text = "".join(
            f"<Contents><Key>{escape(name)}</Key><Size>{size}</Size></Contents>"
            for name, size in found
        )
        text += f"<IsTruncated>{json.dumps(bool(token))}</IsTruncated>"
        if token and "list-type" in query:
            text += f"<NextContinuationToken>{token}</NextContinuationToken>"
        space = "http://s3.amazonaws.com/doc/2006-03-01/"
        return Answer(200, f'<ListBucketResult xmlns="{space}">{text}</ListBucketResult>'.encode())

    def write(self, request, name):
        if "uploads" in request.query:
            self.parts[name] = {}
            return Answer(
                200,
                b"<InitiateMultipartUploadResult><UploadId>a+b=</UploadId></InitiateMultipartUploadResult>",
            )
        if request.query["uploadId"] != "a+b=" or name not in self.parts:
            return error(404, "NoSuchUpload")
        if request.command == "PUT":
            tag = f'"{hashlib.md5(request.body).hexdigest()}"'
            self.parts[name][request.query["partNumber"], tag] = request.body
            return Answer(headers={"ETag": tag})
        parts = self.parts.pop(name)
        if request.command == "POST":
            listed = ElementTree.fromstring(request.body)
            pieces = [parts[part.findtext("PartNumber"), part.findtext("ETag")] for part in listed]
            if any(len(piece) < 5 << 20 for piece in pieces[:-1]):
                return error(400, "EntityTooSmall")
            self.objects[name] = b"".join(pieces)
        return Answer()


class S3(Multipart):
    """It checks whose request it is. SeaweedFS checks the signature."""

    def __init__(self, _folder):
        super().__init__()
        self.storage = {"type": "s3", "bucket": "saved", "endpoint_url": self.url}
        self.storage |= {"access_key": "dummy", "secret_key": "dummy-secret"}

    def is_authorized(self, request):
        return (
            request.headers.get("authorization", "").startswith(
                "AWS4-HMAC-SHA256 Credential=dummy/"
            )
            and request.headers["x-amz-content-sha256"] == hashlib.sha256(request.body).hexdigest()
        )


class Google(Multipart):
    """The XML API, and the token endpoint for a service account."""

    def __init__(self, folder):
        super().__init__()
        self.key = rsa.generate_private_key(65537, 2048)
        pem = self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        account = {
            "client_email": "a@example.org",
            "private_key": pem.decode(),
            "token_uri": self.url + "/token",
        }
        (folder / "account.json").write_text(json.dumps(account))
        self.env = {"GOOGLE_APPLICATION_CREDENTIALS": str(folder / "account.json")}
        self.storage = {"type": "gcs", "bucket": "saved", "endpoint_url": self.url}

    def answer(self, request):
        if request.route != "/token":
            return super().answer(request)
        form = form_of(request.body.decode())
        claims = jwt.decode(
            form["assertion"],
            self.key.public_key(),
            ["RS256"],
            audience=self.url + "/token",
            issuer="a@example.org",
        )
        assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
        assert "devstorage" in claims["scope"] and claims["exp"] - claims["iat"] <= 3600
        return as_json({"access_token": "granted", "expires_in": 3600})

    def is_authorized(self, request):
        return request.headers["authorization"] == "Bearer granted"


class Azure(Bucket):
    """Block blobs, with Shared Key authorization."""

    SIGNED = [
        "content-encoding",
        "content-language",
        "content-length",
        "content-md5",
        "content-type",
        "date",
        "if-modified-since",
        "if-match",
        "if-none-match",
        "if-unmodified-since",
        "range",
    ]

    def __init__(self, _folder):
        super().__init__()
        key = base64.b64encode(b"dummy-secret").decode()
        text = f"AccountName=account;AccountKey={key};BlobEndpoint={self.url}/account;"
        self.storage = {"type": "azure", "container": "saved", "connection_string": text}

    def is_authorized(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        if headers.get("content-length") == "0":
            del headers["content-length"]
        lines = [request.command, *(headers.get(name, "") for name in self.SIGNED)]
        lines += [f"{name}:{headers[name]}" for name in sorted(headers) if name.startswith("x-ms-")]
        lines += [
            "/account" + request.route,
            *(f"{k}:{v}" for k, v in sorted(request.query.items())),
        ]
        signature = hmac.digest(b"dummy-secret", "\n".join(lines).encode(), "sha256")
        return (
            headers["authorization"] == "SharedKey account:" + base64.b64encode(signature).decode()
        )

    def list(self, query):
        if (query["restype"], query["comp"]) != ("container", "list"):
            return error(400, "InvalidQueryParameterValue")
        found, token = self.page(query["prefix"], query.get("marker", ""))
        blobs = "".join(
            f"<Blob><Name>{escape(name)}</Name>"
            f"<Properties><Content-Length>{size}</Content-Length></Properties></Blob>"
            for name, size in found
        )
        text = f"<Blobs>{blobs}</Blobs><NextMarker>{token}</NextMarker>"
        head = '<?xml version="1.0" encoding="utf-8"?>'
        return Answer(
            200, f"{head}<EnumerationResults>{text}</EnumerationResults>".encode("utf-8-sig")
        )

    def put(self, request, name):
        if request.headers["x-ms-blob-type"] != "BlockBlob":
            return error(400, "MissingRequiredHeader")
        return super().put(request, name)

    def write(self, request, name):
        if request.query["comp"] == "block":
            self.parts.setdefault(name, {})[request.query["blockid"]] = request.body
        else:
            blocks = self.parts.pop(name)
            if len({len(block) for block in blocks}) > 1:
                return error(400, "InvalidBlobOrBlock")
            self.objects[name] = b"".join(
                blocks[each.text] for each in ElementTree.fromstring(request.body)
            )
        return Answer(201)


class AzureWithSignature(Azure):
    def __init__(self, folder):
        super().__init__(folder)
        self.storage = {"type": "azure", "container": "saved", "account_url": self.url + "/account"}
        self.storage["credential"] = "?sv=2021-08-06&sig=dummy-secret"

    def is_authorized(self, request):
        return request.query["sig"] == "dummy-secret" and "authorization" not in request.headers
