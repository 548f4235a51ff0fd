// The frame around the pages, and which page an address means.

import { Code, codeOf, isPassing, messageOf } from "./api.js";
import { draw, h } from "./dom.js";
import { act, ask, forget, notice, notify, problems, redraw, start, watch } from "./live.js";
import { adminPage } from "./pages/admin.js";
import { clusterPage } from "./pages/cluster.js";
import { cronsPage } from "./pages/crons.js";
import { experimentPage } from "./pages/experiment.js";
import { experimentsPage } from "./pages/experiments.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { launchPage } from "./pages/launch.js";
import { logIn, loginPage, logOut } from "./pages/login.js";
import { modelsPage } from "./pages/models.js";
import { queuePage } from "./pages/queue.js";
import { runsPage } from "./pages/runs.js";
import { button } from "./parts/forms.js";
import { empty, ICON, link, loading, muted } from "./parts/layout.js";
import { param, path, setParams } from "./route.js";

/**
 * @type {Record<string, (id: string) => import("./dom.js").View>} Those with a slash take a number.
 */
const PAGES = {
  cluster: clusterPage,
  queue: queuePage,
  experiments: experimentsPage,
  "experiment/": experimentPage,
  jobs: jobsPage,
  "job/": jobPage,
  runs: runsPage,
  crons: cronsPage,
  models: modelsPage,
  launch: launchPage,
  admin: adminPage,
};

const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/**
 * @param {v1.Cluster} cluster
 * @param {string} current
 */
function bar(cluster, current) {
  const other = root.dataset.theme === "dark" ? "light" : "dark";
  const links = Object.keys(PAGES)
    .filter((name) => !name.endsWith("/"))
    .map((name) =>
      h(
        "a",
        { href: `#/${name}`, "aria-current": name === current.replace("/", "s") && "page" },
        name === "admin" && !cluster.admin ? "Account" : name[0].toUpperCase() + name.slice(1),
      ),
    );
  return h(
    "header.bar",
    null,
    button("Skip to the page", () => document.querySelector("main")?.focus(), "skip"),
    h(
      "a.brand",
      { href: "#/" },
      h("img", { src: ICON, alt: "", width: 24 }),
      cluster.name || "Drover",
    ),
    h("nav", { "aria-label": "Main" }, links),
    h(
      "div.row.end",
      null,
      muted(cluster.user),
      button(
        other === "dark" ? "Dark" : "Light",
        () => {
          localStorage.setItem("theme", other);
          redraw();
        },
        "plain",
      ),
      button("Log out", () => act(() => logOut(cluster)), "plain"),
    ),
  );
}

function screen() {
  const cluster = ask("GetCluster", {});
  if (problems().some((error) => codeOf(error) === Code.LOGIN)) return loginPage();
  if (!cluster) return h("main", null, loading());
  const [, name = "", id] = /^\/(\D*)(\d*)$/.exec(path() === "/" ? "/cluster" : path()) ?? [];
  const known = Object.keys(PAGES).includes(name) && name.endsWith("/") === !!id;
  watch(known && id ? name + id : "");
  const page = known
    ? PAGES[name](id)
    : empty("There is no such page", link("cluster", "Go to the cluster"));
  const refusal = problems().find((error) => !isPassing(error));
  return [
    bar(cluster, name),
    h(
      "main.stack",
      { key: path(), tabindex: -1, class: !!refusal && "refused" },
      !!cluster.announcement?.text && h("p.note.warn", null, cluster.announcement.text),
      !!refusal &&
        h(
          "div.card",
          { role: "alert" },
          empty(
            codeOf(refusal) === Code.NOT_FOUND ? "Not found" : "This cannot be shown",
            messageOf(refusal),
            " · ",
            link(name.replace("/", "s"), "Start over"),
          ),
        ),
      page,
    ),
  ];
}

function drawAll() {
  root.dataset.theme = localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light");
  const view = screen();
  const away = problems().find(isPassing);
  draw(/** @type {Element} */ (document.getElementById("app")), [
    h(
      "div.notices",
      { role: "status" },
      !!away && h("p.note.warn", null, messageOf(away), " Trying again; what you see may be old."),
      notice &&
        h(
          "p.note",
          { class: notice.bad && "bad" },
          notice.text,
          " ",
          button("Dismiss", () => notify(""), "plain"),
        ),
    ),
    view,
  ]);
  document.title = `${document.querySelector("h1")?.textContent ?? "Console"} · Drover`;
}

let shownPath = path();

async function navigate() {
  const code = param("code");
  if (code) {
    setParams({ code: "" });
    await logIn({ code });
  }
  if (path() !== shownPath) {
    forget((slot) => slot !== "GetCluster");
    scrollTo(0, 0);
    if (notice?.bad) notify("");
  }
  shownPath = path();
  redraw();
}

await navigate();
start(drawAll);
addEventListener("hashchange", navigate);
prefersDark.addEventListener("change", redraw);
