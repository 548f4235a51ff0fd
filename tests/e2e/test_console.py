"""The web console, in a real browser against real clusters."""

import contextlib
import os
import re
import tarfile

import pytest
from browser import expect, login_link, open_page
from det import PASSWORD, VARIABLES, Det
from fake_gpus import nvml
from harness import free_port, own_ports, report, save, until_exists, wait_until
from manifests import apply, cron, tfjob
from rpc import Api
from web import fetch

HOSTILE = "<img src=x onerror=alert(1)>"
PAGES = "cluster queue experiments jobs runs crons models launch launch?tab=notebook admin"


@pytest.fixture
def visit():
    """Opens the console as `drover up` offers it, or logged out."""
    with contextlib.ExitStack() as stack:

        def open_console(cluster, logged_in=True, **options):
            page = stack.enter_context(open_page(cluster.client["http"], **options))
            page.goto(login_link(cluster) if logged_in else "/")
            if logged_in:
                expect(page.get_by_role("heading", name="Cluster")).to_be_visible()
            return page

        yield open_console


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).first.click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def confirm(page, verb, **fields):
    for label, value in fields.items():
        page.get_by_role("dialog").get_by_label(label).fill(value)
    press(page.get_by_role("dialog"), verb)


def log_in(page, user, password):
    # Other pages have a field of that name too.
    expect(page.get_by_role("heading", name="Log in to")).to_be_visible()
    page.get_by_label("User").fill(user)
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


def await_drawn(page, metric, lines):
    """The values of each labelled line, as the chart has them."""
    script = """(name) => document.querySelector(`canvas[aria-label="${name}"]`)
        ?.plot?.lines.filter((line) => line.label).map((line) => line.data.map(({y}) => y))"""
    wait_until(lambda: page.evaluate(script, metric) == lines, f"{metric} to be {lines}")


def await_no_polling(page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    def is_quiet_for_a_minute():
        requests.clear()
        page.clock.run_for(60_000)
        page.wait_for_timeout(300)
        return not requests

    wait_until(is_quiet_for_a_minute)


def test_login_launch_live_curves_pause_logs_and_drain(new_cluster, visit, tmp_path):
    cluster = new_cluster()
    page = visit(cluster, logged_in=False)
    log_in(page, "admin", "not the password")
    expect(page.get_by_role("status")).to_contain_text("wrong")
    log_in(page, "admin", cluster.client["password"])
    follow(page, "Experiments")
    expect(page.get_by_text("There are no experiments yet")).to_be_visible()

    follow(page, "Launch one")
    (tmp_path / "train.sh").write_text(
        f"""echo '{HOSTILE} héllo'; [ $DROVER_ATTEMPT = 1 ] || exec sleep 999
        {report(step=1, validation={"loss": 4})}; {until_exists(tmp_path / "go")}
        {report(step=2, validation={"loss": 1})}; echo second; sleep 999"""
    )
    with tarfile.open(tmp_path / "code.tgz", "w:gz") as archive:
        archive.add(tmp_path / "train.sh", "train.sh")
    file = f"name: {HOSTILE}\nentrypoint: sh train.sh\nsearcher:\n  name: single\n  metrik: loss\n"
    editor = page.get_by_role("textbox", name="File")
    editor.fill(file)
    expect(page.locator('.bad[data-line="5"]')).to_contain_text("did you mean metric?")
    editor.fill(file.replace("metrik", "metric"))
    with page.expect_response("**/UploadContext"):
        page.get_by_label("Code").set_input_files(tmp_path / "code.tgz")
    expect(page.get_by_text("Valid", exact=True)).to_be_visible()
    press(page, "Submit")
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    await_drawn(page, "validation/loss", [[4]])

    cluster.kill("master")
    expect(page.get_by_text("The master cannot be reached")).to_be_visible()
    (tmp_path / "go").touch()
    cluster.up()
    await_drawn(page, "validation/loss", [[4, 1]])
    expect(page.get_by_text("The master cannot be reached")).to_be_hidden()
    page.get_by_label("Smoothing").fill("0.5")
    await_drawn(page, "validation/loss", [[4, 2]])
    page.get_by_label("Log scale").check()
    page.reload()
    expect(page.get_by_label("Log scale")).to_be_checked()

    press(page, "Pause")
    cluster.await_phase("job/1", "paused")
    follow(page, "job/1")
    lines = page.get_by_role("log").locator("div")
    expect(lines).to_have_text([f"{HOSTILE} héllo", "second"])
    expect(page.get_by_role("region", name="Timeline")).to_contain_text("paused by admin")
    cluster.kill("master")
    cluster.up()
    cluster.cli("resume", "experiment/1")
    expect(lines).to_have_text([f"{HOSTILE} héllo", "second", f"{HOSTILE} héllo"])

    follow(page, "Cluster")
    expect(page.locator(".slots span").first).to_have_attribute("title", f"Slot 0: admin {HOSTILE}")
    page.get_by_role("link", name="agent-1").click()
    press(page, "Drain")
    confirm(page, "Drain", Reason="new fan")
    expect(page.get_by_role("link", name="agent-1")).to_contain_text("draining")
    assert "new fan" in cluster.cli("list", "agents").stdout
    press(page, "Enable")
    expect(page.get_by_role("link", name="agent-1")).to_contain_text("healthy")
    assert page.locator("main img").count() == 0
    press(page, "Log out")
    expect(page.get_by_label("Password")).to_be_visible()
    assert [token["kind"] for token in cluster.json("token", "list")].count("session") == 0


def test_a_search_is_sorted_compared_labelled_registered_and_forked(new_cluster, visit, tmp_path):
    cluster = new_cluster()
    space = {"x": {"type": "categorical", "vals": [3, 1, 2]}, "deep": {"same": "s"}}
    script = f"x=$(echo $DROVER_HPARAMS | tr -dc 0-9); {save(1, '<$x>')}"
    cluster.complete(
        cluster.apply(script, name="grid", searcher={"name": "grid"}, hyperparameters=space)
    )
    cluster.complete(cluster.apply("true", name="other"))
    page = visit(cluster)
    page.goto("/#/experiments?sort=name")
    expect(page.locator("td:nth-child(2)")).to_have_text(["grid", "other"])
    press(page, "Edit experiment/1")
    confirm(page, "Save", Labels="best, two words")
    follow(page, "two words")
    expect(page.locator("td:nth-child(2)")).to_have_text(["grid"])

    follow(page, "grid")
    trials = page.locator("td:nth-child(2)")
    expect(trials).to_have_text(["job/2", "job/3", "job/1"])
    expect(page.locator(".parallel polyline")).to_have_count(3)
    follow(page, "x")
    follow(page, "Best loss")
    follow(page, "Best loss")
    expect(trials).to_have_text(["job/1", "job/3", "job/2"])
    for trial in ("job/1", "job/2"):
        page.get_by_label(f"Pick {trial}").click()
        expect(page.get_by_label(f"Pick {trial}")).to_be_checked()
    follow(page, "Compare 2")
    expect(page.locator("mark")).to_have_text(["1", "3"])
    await_drawn(page, "validation/loss", [[3], [1]])

    page.goto("/#/experiment/1?tab=checkpoints")
    with page.expect_download() as download:
        press(page, "Download")
    with tarfile.open(download.value.path()) as archive:
        assert archive.extractfile("step").read() == b"1\n"
    press(page, "Register")
    confirm(page, "Register", Model="digits")
    expect(page.get_by_text("It is registered.")).to_be_visible()
    best = cluster.json("list", "checkpoints", "job/2")[0]["location"]["id"]
    script = "print(json.dumps(client.get_model('digits').get_version().checkpoint.uuid))"
    assert Det(cluster, tmp_path).sdk(script) == best
    follow(page, "Fork")
    expect(page.get_by_text("Valid", exact=True)).to_be_visible()
    press(page, "Submit")
    expect(page.get_by_text("3 of 3")).to_be_visible()
    assert page.url.endswith("experiment/3")
    follow(page, "Models")
    expect(page.get_by_role("region", name="digits")).to_contain_text(best)


def test_runs_are_filtered_sorted_overlaid_and_follow_changes_without_polling(new_cluster, visit):
    cluster = new_cluster()
    flags = ["--param", "x=3,1,2", "--metric", "loss", "--", "echo", "loss={{x}}"]
    cluster.cli("sweep", *flags)
    page = visit(cluster)
    page.clock.install()
    follow(page, "Runs")
    runs = page.locator("tbody tr td:nth-child(2)")
    follow(page, "validation/loss")
    expect(runs).to_have_text(["job/2", "job/3", "job/1"])
    page.get_by_label("Where").fill("x>1")
    expect(runs).to_have_text(["job/3", "job/1"])
    for job in ("job/1", "job/3"):
        page.get_by_label(f"Pick {job}").check()
    await_drawn(page, "validation/loss", [[3], [2]])
    cluster.cli("run", "--", "true", "--x", "9")
    expect(runs).to_have_text(["job/3", "job/1", "job/4"])
    await_no_polling(page)


def test_a_silent_jobs_new_file_and_server_show_without_polling(cluster, visit, tmp_path):
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    port = free_port()
    serve = f"exec python3 -m http.server {port} --bind 127.0.0.1 >/dev/null 2>&1"
    ref = cluster.submit(f"echo up; cat {gate}; echo w > late.txt; {serve}", "--port", port)
    cluster.await_log(ref, "up")
    page = visit(cluster)
    page.clock.install()
    page.goto(f"/#/{ref}?tab=files")
    expect(page.get_by_text(f"Waiting for port {port}")).to_be_visible()
    await_no_polling(page)
    gate.write_text("")
    expect(page.get_by_role("cell", name="late.txt")).to_be_visible()
    expect(page.get_by_role("link", name=f"Open port {port}")).to_be_visible()
    cluster.cli("kill", ref)


def test_a_jobs_files_are_browsed_and_downloaded(cluster, visit):
    ref = cluster.submit(f"mkdir out; echo w > 'out/{HOSTILE}'")
    cluster.complete(ref)
    page = visit(cluster)
    page.goto(f"/#/{ref}?tab=files")
    press(page, "out/")
    expect(page.get_by_role("cell", name=HOSTILE, exact=True)).to_be_visible()
    with page.expect_download() as download:
        press(page, "Download")
    with tarfile.open(download.value.path()) as archive:
        assert archive.extractfile(f"out/{HOSTILE}").read() == b"w\n"


def test_the_queue_a_gangs_restarts_and_searching_a_long_log(new_cluster, visit):
    pools = [{"pool_name": "default", "scheduler": {"type": "priority"}}]
    cluster = new_cluster(agents=0, config={"resource_pools": pools})
    cluster.add_agent("gpu", env=nvml(2), slot_type="cuda")
    script = """[ $DROVER_ATTEMPT$DROVER_RANK != 11 ] || exit 7
        echo needle $DROVER_RANK; seq 200000; printf '10%%\\r99%% of %s' $DROVER_RANK; sleep 999"""
    cluster.submit(script, "--replicas", 2, "--max-restarts", 1)
    cluster.await_log("job/1", "99% of 1")
    cluster.submit("true", "--array", 2)
    page = visit(cluster)
    follow(page, "Queue")
    waiting = page.get_by_role("region", name="Waiting")
    expect(waiting.get_by_role("link")).to_have_text(["job/2", "job/3"])
    expect(waiting).to_contain_text("lacks a free GPU")
    page.get_by_label("Priority of job/3").fill("5")
    page.keyboard.press("Enter")
    expect(waiting.get_by_role("link")).to_have_text(["job/3", "job/2"])

    page.goto("/#/job/1")
    expect(page.get_by_role("region", name="Timeline")).to_contain_text("exited with code 7")
    expect(page.locator(".lane span")).to_have_count(4)
    expect(page.get_by_role("img", name="GPU utilisation")).to_be_visible()
    page.get_by_label("Rank", exact=True).select_option("1")
    lines = page.get_by_role("log").locator("div")
    expect(lines.last).to_have_text("[1] 99% of 1")
    assert lines.count() < 2100
    page.get_by_label("Search the log").fill("NEEDLE")
    expect(lines).to_have_text(["[1] needle 1"])


def test_admin_pages_follow_the_viewers_role(new_cluster, visit):
    cluster = new_cluster(config={"security": {"authz": {"type": "rbac"}}})
    cluster.run("true")
    page = visit(cluster)
    follow(page, "Admin")
    press(page, "Add a user")
    confirm(page, "Add", Name="ann", Password=PASSWORD)
    expect(page.get_by_role("cell", name="ann")).to_be_visible()
    follow(page, "Roles")
    expect(page.get_by_text("Nobody has a role")).to_be_visible()
    press(page, "Give a role")
    confirm(page, "Give", Name="ann")
    expect(page.get_by_role("row", name="ann")).to_contain_text("Viewer")
    follow(page, "Tokens")
    press(page, "Create a token")
    confirm(page, "Create", Days="1")
    cluster.with_token(page.locator(".note code").inner_text()).cli("list", "jobs")
    follow(page, "Usage")
    expect(page.get_by_text("Slot-hours")).to_be_visible()
    expect(page.get_by_role("cell", name="admin")).to_be_visible()
    follow(page, "Audit")
    expect(page.locator("tbody tr").first).to_contain_text("CreateToken")

    press(page, "Log out")
    log_in(page, "ann", PASSWORD)
    views = page.get_by_role("navigation", name="Views").get_by_role("link")
    expect(views).to_have_text(["Users", "Roles", "Tokens", "Usage"])
    expect(page.locator("main button")).to_have_text(["Password"])
    cluster.reload(lambda settings: settings["security"]["authz"].update(rbac_ui_enabled=False))
    expect(views).to_have_text(["Users", "Tokens", "Usage"])
    page.goto("/#/cluster?node=agent-1")
    expect(page.get_by_role("region", name="agent-1")).to_be_visible()
    assert page.locator("main button").count() == 0
    cluster.cli("user", "set", "ann", "--disable")
    expect(page.get_by_label("Password")).to_be_visible()


def test_a_notebook_starts_and_cannot_use_its_viewers_login(new_cluster, visit, tmp_path):
    variables = {"environment_variables": [*VARIABLES, f"HOME={tmp_path}"]}
    (tmp_path / ".jupyter").mkdir()
    (tmp_path / ".jupyter/jupyter_lab_config.py").write_text(
        "c.LabApp.news_url = None; c.LabApp.extension_manager = 'readonly'\n"
        "c.LabApp.check_for_updates_class = 'jupyterlab.NeverCheckForUpdate'"
    )
    cluster = new_cluster(config=own_ports() | {"task_container_defaults": variables})
    page = visit(cluster)
    page.goto("/#/launch?tab=notebook")
    press(page, "Start JupyterLab")
    with page.context.expect_page() as opened:
        follow(page, "Open notebook")
    lab = opened.value
    expect(lab).to_have_title(re.compile("JupyterLab"))
    attempt = """async (url) => {
        await fetch(url + "/v1/Control", {method: "POST", mode: "no-cors", credentials: "include",
            body: '{"reference": "job/1", "action": "ACTION_CANCEL"}'}).catch(() => {});
        return [localStorage.getItem("token"), opener, document.cookie.includes("drover")]}"""
    assert lab.evaluate(attempt, cluster.client["http"]) == [None, None, False]
    assert cluster.show("job/1")["phase"] == "running"


@pytest.mark.full
def test_every_page_fits_a_narrow_dark_screen_and_stays_on_the_master(new_cluster, visit, pods):
    cluster = new_cluster()
    cluster.complete(cluster.apply(save(1, 0.5), name="a long name " * 9))
    apply(
        cluster, cron("tick", "@every 1s", tfjob("", {"Worker": pods.role("true", "tensorflow")}))
    )
    page = visit(cluster, viewport={"width": 360, "height": 700}, color_scheme="dark")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto("/#/crons")
    expect(page.get_by_role("link", name="completed").first).to_be_visible()
    press(page, "Pause")
    expect(page.get_by_role("cell", name="paused")).to_be_visible()
    for place in [*PAGES.split(), "experiment/1", "job/1", "job/1?tab=spec", "job/1?tab=metrics"]:
        page.goto(f"/#/{place}")
        page.reload()
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        expect(page.locator(".loading")).to_have_count(0)
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360, place
        assert page.get_by_role("alert").count() == 0, place
    assert all(url.startswith(cluster.client["http"]) for url in asked)

    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    press(page, "Light")
    expect(page.locator("html")).to_have_attribute("data-theme", "light")
    page.goto("/#/job/999999")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("there is no job/999999")
    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="Jobs")).to_be_visible()


def test_a_link_logs_in_once_and_no_other_site_can_frame_the_console(cluster, visit):
    link = login_link(cluster)
    page = visit(cluster, logged_in=False)
    page.goto(link)
    press(page, "Log out")
    expect(page.get_by_label("Password")).to_be_visible()
    page.goto(link)
    expect(page.get_by_role("status")).to_contain_text("the code is wrong, used or too old")
    policy = fetch(cluster.client["http"] + "/").headers["content-security-policy"]
    assert "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_a_stalled_job_and_its_cost_are_shown(new_cluster, visit):
    cluster = new_cluster()
    spec = {
        "roles": [{"container": {"command": ["sleep", "999"]}, "resources": {"slots": 1}}],
        "stall_timeout": {"seconds": 1},
        "policies": [{"event": "EVENT_STALLED", "action": "ACTION_IGNORE"}],
    }
    [ref] = Api(cluster)("SubmitJob", spec=spec).references
    cluster.await_why(ref, "stalled")
    page = visit(cluster)
    expect(page.get_by_role("columnheader", name="Stalled")).to_be_visible()
    page.goto("/#/jobs")
    expect(page.get_by_role("row").filter(has_text=ref)).to_contain_text(
        "stalled", ignore_case=True
    )
