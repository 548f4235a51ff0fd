// Jobs and trials in one table, with hyperparameters beside metrics.

import { pages } from "../api.js";
import { h } from "../dom.js";
import { isFinished, number } from "../format.js";
import { query } from "../live.js";
import { curves } from "../parts/curves.js";
import { search } from "../parts/forms.js";
import { card, empty, heading, link, muted, phase } from "../parts/layout.js";
import { localTable } from "../parts/tables.js";
import { MOST_PICKED, PICK_COLUMN, shown } from "../parts/trials.js";
import { filter, filterTools, isFiltered } from "../parts/work.js";
import { here, listParam, param } from "../route.js";

const MOST_RUNS = 2000;
const MOST_COLUMNS = 24;

/** @typedef {{job: v1.Job, commit: string, values: Record<string, unknown>}} Run */

/** @returns {Run[] | undefined} */
function fetchRuns() {
  const request = { filter: filter() };
  return query("runs", request, async () =>
    (await pages("ListRuns", request, MOST_RUNS / 1000))
      .flatMap((page) => page.runs)
      .map(({ job, commit, dirty, hparams_json, metrics }) => ({
        job,
        commit: commit.slice(0, 8) + (dirty ? "+" : ""),
        values: {
          ...Object.fromEntries(
            Object.entries(JSON.parse(hparams_json || "{}")).map(([name, value]) => [
              name,
              typeof value === "object" ? JSON.stringify(value) : value,
            ]),
          ),
          ...Object.fromEntries(Object.entries(metrics).map(([name, value]) => [name, +value])),
        },
      })),
  );
}

/**
 * @param {Run} run
 * @param {string} name A metric's may lack its group.
 */
const valueIn = ({ values }, name) =>
  [name, `validation/${name}`, `training/${name}`]
    .filter((key) => Object.hasOwn(values, key))
    .map((key) => values[key])[0];

/** @type {Record<string, (a: any, b: any) => boolean>} */
const OPERATORS = {
  "=": (a, b) => a === b,
  "!=": (a, b) => a !== b,
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};

/**
 * @param {string} text Such as "lr<0.01, layers=4"
 * @returns {((run: Run) => boolean) | undefined} Nothing if the text is not valid.
 */
function conditionsIn(text) {
  const tests = /** @type {((run: Run) => boolean)[]} */ ([]);
  for (const part of text.split(",").filter((each) => each.trim())) {
    const [, name, operator, wanted] = /^([^<>=!]+)([<>!]=|[<>=])(.+)$/.exec(part) ?? [];
    if (!name) return undefined;
    tests.push((run) => {
      const value = valueIn(run, name.trim());
      const both = typeof value === "number" ? [value, +wanted] : [`${value}`, wanted.trim()];
      return value !== undefined && OPERATORS[operator](both[0], both[1]);
    });
  }
  return (run) => tests.every((test) => test(run));
}

/**
 * Hyperparameters first, then validation's metrics, and within each the most widely used.
 * @param {Run[]} runs
 */
function columnNames(runs) {
  /** @type {Map<string, number>} */
  const uses = new Map();
  for (const name of runs.flatMap((run) => Object.keys(run.values)))
    uses.set(name, (uses.get(name) ?? 0) + 1);
  /** @param {string} name */
  const group = (name) => ["validation", "training"].indexOf(name.split("/")[0]);
  return [...uses]
    .filter(([name]) => name.includes(param("column")))
    .sort((a, b) => b[1] - a[1] || a[0].localeCompare(b[0]))
    .slice(0, MOST_COLUMNS)
    .map(([name]) => name)
    .sort((a, b) => group(a) - group(b));
}

/** @param {Run[] | undefined} runs */
function runTable(runs) {
  /** @type {import("../parts/tables.js").Column<Run>[]} */
  const columns = [
    PICK_COLUMN,
    {
      title: "Run",
      sort: "id",
      value: ({ job }) => +job.id,
      cell: ({ job }) => link(`job/${job.id}`),
    },
    {
      title: "Experiment",
      sort: "experiment",
      value: ({ job }) => job.trial && +job.trial.experiment_id,
      cell: ({ job }) => job.trial && link(`experiment/${job.trial.experiment_id}`),
    },
    {
      title: "Name",
      kind: "text",
      sort: "name",
      value: ({ job }) => job.name,
      cell: ({ job }) => job.name,
    },
    { title: "Phase", sort: "phase", value: ({ job }) => job.phase, cell: ({ job }) => phase(job) },
    { title: "Commit", sort: "commit", value: (run) => run.commit, cell: (run) => run.commit },
  ];
  for (const name of columnNames(runs ?? []))
    columns.push({
      title: name,
      kind: "number",
      sort: `.${name}`,
      value: (run) => valueIn(run, name),
      cell: (run) => shown(valueIn(run, name)),
    });
  const none =
    isFiltered() || param("where")
      ? empty("No run matches", link("runs", "Show them all"))
      : empty("There are no runs yet", link("launch", "Launch one"));
  return localTable(runs, none, columns, "-id");
}

export function runsPage() {
  const all = fetchRuns();
  const matches = conditionsIn(param("where"));
  const picked = listParam("pick")
    .filter((id) => /^\d+$/.test(id))
    .slice(0, MOST_PICKED)
    .sort((a, b) => +a - +b);
  const still = picked.every((id) => all?.some(({ job }) => job.id === id && isFinished(job)));
  return [
    heading("Runs", null),
    h(
      "div.row",
      { role: "search" },
      filterTools(),
      search("Where, as in lr<0.01", "where"),
      search("Column", "column"),
    ),
    !matches && h("p.note.bad", null, "Give conditions such as lr<0.01, layers=4."),
    all?.length === MOST_RUNS &&
      h("p.note", null, `These are the newest ${number(MOST_RUNS)} runs. Filter for older ones.`),
    picked.length > 0 && curves("Curves of the picked runs", picked, still),
    card(
      "Jobs and trials",
      picked.length > 0
        ? h("a", { href: here({ pick: "" }) }, "Clear")
        : muted("Pick some to overlay their curves."),
      runTable(matches ? all?.filter(matches) : all),
    ),
  ];
}
