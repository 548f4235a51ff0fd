import { call } from "../api.js";
import { h } from "../dom.js";
import { number, stamp } from "../format.js";
import { ask, query, viewer } from "../live.js";
import { search, selector, toggle } from "../parts/forms.js";
import { card, code, empty, heading, meter, tabs } from "../parts/layout.js";
import { localTable, serverPage, serverPager, table } from "../parts/tables.js";
import { param } from "../route.js";
import { rolesView, tokensView, usersView } from "./access.js";

function usageView() {
  const by = /** @type {"user" | "queue" | "pool"} */ (param("by", "user"));
  const days = +param("days") || 30;
  const rows = query("usage", [by, days], () =>
    call("GetUsage", {
      group_by: [by],
      since: new Date(Date.now() - days * 86400e3).toISOString(),
    }),
  )?.rows;
  const tools = [
    selector("Group", "by", { user: "By user", queue: "By queue", pool: "By pool" }, "user"),
    selector(
      "Period",
      "days",
      { 1: "Last day", 7: "Last week", 30: "Last 30 days", 365: "Last year" },
      "30",
    ),
  ];
  return card(
    "Usage",
    tools,
    localTable(rows, empty("Nothing ran in this period"), [
      { title: by[0].toUpperCase() + by.slice(1), cell: (row) => row[by] },
      {
        title: "Slot-hours",
        cell: (row) =>
          meter(row.slot_hours / (rows?.[0].slot_hours ?? 1), row.slot_hours.toFixed(2)),
      },
      { title: "GPU-hours", kind: "number", cell: (row) => row.gpu_hours.toFixed(2) },
      { title: "Attempts", kind: "number", cell: (row) => number(+row.attempts) },
    ]),
  );
}

function auditView() {
  const found = ask("ListAudit", {
    page: serverPage(),
    user: param("user"),
    refusals_only: !!param("refusals"),
    descending: true,
  });
  return card(
    "Audit log",
    [search("User", "user"), toggle("Only refusals", "refusals")],
    table(found?.entries, empty("No entry matches"), [
      { title: "Time", cell: (entry) => stamp(entry.time) },
      { title: "User", cell: (entry) => entry.user },
      { title: "From", cell: (entry) => entry.address },
      { title: "Call", cell: (entry) => entry.method },
      {
        title: "Outcome",
        cell: ({ outcome }) =>
          h("span.badge", { "data-state": outcome === "OK" ? "completed" : "failed" }, outcome),
      },
      { title: "Request", kind: "text", cell: (entry) => entry.request && code(entry.request) },
      { title: "Detail", kind: "text", cell: (entry) => entry.detail },
    ]),
    serverPager(found),
  );
}

export const adminPage = () => [
  heading(viewer().admin ? "Admin" : "Account"),
  tabs({
    Users: usersView,
    Roles: viewer().rbac_ui_enabled && rolesView,
    Tokens: tokensView,
    Usage: usageView,
    Audit: viewer().admin && auditView,
  }),
];
