import { call } from "../api.js";
import { h } from "../dom.js";
import { duration, stamp, word } from "../format.js";
import { act, ask } from "../live.js";
import { button, dialog } from "../parts/forms.js";
import { badge, code, empty, heading, link, muted } from "../parts/layout.js";
import { serverPage, serverPager, table } from "../parts/tables.js";

/** @param {v1.Object} object */
function next({ cron, cron_status }) {
  const time = cron_status?.next_time;
  if (cron?.suspended) return badge("paused");
  return time
    ? [stamp(time), muted(` in ${duration(Date.parse(time) - Date.now())}`)]
    : muted("never again");
}

/** @param {v1.Object} object */
const history = ({ cron_status }) => [
  h(
    "div.row",
    null,
    cron_status?.firings
      .slice(-20)
      .reverse()
      .map(({ job_id, outcome, key }) =>
        h(
          "a.badge",
          {
            href: `#/job/${job_id}`,
            title: key,
            "data-state": outcome === "PHASE_UNSPECIFIED" ? "running" : word(outcome),
          },
          `${job_id}: ${outcome === "PHASE_UNSPECIFIED" ? "live" : word(outcome)}`,
        ),
      ),
  ),
  cron_status?.skipped && muted(`The latest was skipped: ${cron_status.skipped}`),
];

/** @param {v1.Object} object */
const actions = ({ key, cron }) =>
  h(
    "div.row",
    null,
    button(cron?.suspended ? "Resume" : "Pause", () =>
      act(() =>
        call("Control", {
          reference: key,
          action: cron?.suspended ? "ACTION_RESUME" : "ACTION_PAUSE",
        }),
      ),
    ),
    button(
      "Delete",
      () =>
        dialog(`Delete ${key}?`, "Delete", "Its live jobs are canceled.", () =>
          call("DeleteObject", { key }),
        ),
      "danger",
    ),
  );

/** One page over all three kinds. A page's token is a key, and these are in the order of keys. */
function listCrons() {
  const pages = ["batchcronjob", "cron", "cronjob"].map((kind) =>
    ask("ListObjects", { kind, page: serverPage() }, { slot: kind }),
  );
  /** @type {v1.ListObjectsResponse} */
  const all = { objects: [], next_page_token: "" };
  for (const page of pages) {
    if (!page) return undefined;
    if (all.next_page_token) break;
    all.objects.push(...page.objects);
    all.next_page_token = page.next_page_token;
  }
  return all;
}

export function cronsPage() {
  const found = listCrons();
  return [
    heading("Crons"),
    h(
      "div.card",
      null,
      table(
        found?.objects,
        empty(
          "There are no crons",
          link("launch", "Launch"),
          " a Cron or a CronJob to run work on a schedule.",
        ),
        [
          { title: "Name", kind: "text", cell: ({ key }) => key },
          {
            title: "Schedule",
            cell: ({ cron }) => [code(cron?.schedule), muted(` ${cron?.time_zone || "UTC"}`)],
          },
          { title: "Next firing", cell: next },
          { title: "History, newest first", kind: "text", cell: history },
          { title: "Owner", cell: ({ owner }) => owner },
          { title: "", kind: "fit", cell: actions },
        ],
      ),
      serverPager(found),
    ),
  ];
}
