// An experiment's trials: as a table, as parallel coordinates, and side by side.

import { pages } from "../api.js";
import { h } from "../dom.js";
import { color, compare, elapsed, isFinished, number } from "../format.js";
import { query } from "../live.js";
import { here, listParam, setParams } from "../route.js";
import { card, empty, link, muted, phase } from "./layout.js";
import { parallel } from "./parallel.js";
import { localTable, table } from "./tables.js";
import { hparams } from "./work.js";

/** @typedef {{job: v1.Job, value: number | undefined, hparams: Record<string, unknown>}} Trial */

export const MOST_TRIALS = 10_000;
export const MOST_PICKED = 50;
const [BEST_LINES, OTHER_LINES] = [100, 200];

/** @param {unknown} value */
export const shown = (value) => (typeof value === "number" ? number(value) : `${value ?? ""}`);

/**
 * @param {v1.GetExperimentResponse} found
 * @returns {Trial[] | undefined} The newest, the best first.
 */
export function trialsOf({ experiment, spec }) {
  const load = async () => {
    const all = await pages(
      "ListJobs",
      { experiment_id: experiment.id, descending: true },
      MOST_TRIALS / 1000,
    );
    return all
      .flatMap((page) => page.jobs)
      .reverse()
      .map((job) => ({
        job,
        value: job.trial?.best_value && +job.trial.best_value,
        hparams: hparams(job),
      }))
      .sort((a, b) => compare(a.value, b.value, !spec.searcher?.smaller_is_better));
  };
  return query("trials", experiment.id, load, { still: isFinished(experiment) });
}

/** @param {Trial[]} trials */
export const pickedOf = (trials) => {
  const ids = listParam("pick").slice(0, MOST_PICKED);
  return trials.filter(({ job }) => ids.includes(job.id));
};

/**
 * In the order of their colours.
 * @param {Trial[]} trials
 */
export const idsOf = (trials) => trials.map(({ job }) => job.id).sort((a, b) => +a - +b);

/** @param {string} id */
function togglePick(id) {
  const ids = listParam("pick");
  setParams({
    pick: (ids.includes(id)
      ? ids.filter((each) => each !== id)
      : [...ids, id].slice(-MOST_PICKED)
    ).join(),
  });
}

/** @type {import("./tables.js").Column<{job: v1.Job}>} */
export const PICK_COLUMN = {
  title: "Pick",
  kind: "fit",
  cell: ({ job }) =>
    h("input", {
      key: job.id,
      type: "checkbox",
      "aria-label": `Pick job/${job.id}`,
      checked: listParam("pick").includes(job.id),
      onchange: () => togglePick(job.id),
    }),
};

/** @param {Trial[]} trials */
const namesIn = (trials) =>
  [...new Set(trials.flatMap((trial) => Object.keys(trial.hparams)))].sort();
/** @param {Trial[]} trials */
const varying = (trials) =>
  namesIn(trials).filter((name) =>
    trials.some((each) => each.hparams[name] !== trials[0].hparams[name]),
  );

/**
 * @param {Trial[]} trials
 * @param {v1.GetExperimentResponse} found
 */
export function trialPlot(trials, { experiment, spec }) {
  const picked = new Set(listParam("pick"));
  const all = trials.filter(({ value }) => Number.isFinite(value));
  // More lines would hide each other, and take seconds to paint.
  const stride = Math.ceil((all.length - BEST_LINES) / OTHER_LINES);
  const judged = all.filter(
    ({ job }, rank) =>
      rank < BEST_LINES || (all.length - 1 - rank) % stride === 0 || picked.has(job.id),
  );
  const logs = spec.hyperparameters
    .filter((each) => each.real_range?.base)
    .map((each) => each.path.join("."));
  const axes = varying(judged).map((name) => ({
    name,
    log: logs.includes(name),
    values: judged.map((each) => each.hparams[name]),
  }));
  return (
    axes.length > 0 &&
    card(
      "Hyperparameters",
      [
        stride > 1 && muted(`The best ${BEST_LINES}, and 1 in ${stride} of the rest`),
        h("span.ramp", null, "worst", h("span"), "best"),
      ],
      parallel(
        [
          ...axes,
          { name: experiment.metric, log: false, values: judged.map((each) => each.value) },
        ],
        judged.map(({ job }) => ({
          label: `job/${job.id}`,
          picked: picked.has(job.id),
          toggle: () => togglePick(job.id),
        })),
      ),
    )
  );
}

/**
 * @param {Trial[]} trials
 * @param {v1.GetExperimentResponse} found
 */
export function trialTable(trials, { experiment, spec }) {
  const picked = listParam("pick");
  /** @type {import("./tables.js").Column<Trial>[]} */
  const columns = [
    PICK_COLUMN,
    {
      title: "Trial",
      sort: "id",
      value: ({ job }) => +job.id,
      cell: ({ job }) => link(`job/${job.id}`),
    },
    {
      title: "Phase",
      sort: "phase",
      value: ({ job }) => job.phase + job.trial?.stopped_early,
      cell: ({ job }) => phase(job),
    },
    {
      title: `Best ${experiment.metric}`,
      kind: "number",
      sort: "value",
      value: ({ value }) => value,
      cell: ({ value }) => number(value),
    },
    {
      title: spec.searcher?.time_metric || "Step",
      kind: "number",
      sort: "time",
      value: ({ job }) => job.trial?.time,
      cell: ({ job }) => number(job.trial?.time),
    },
  ];
  for (const name of trials.length > 1 ? varying(trials) : namesIn(trials))
    columns.push({
      title: name,
      kind: "number",
      sort: `.${name}`,
      value: (each) => each.hparams[name],
      cell: (each) => shown(each.hparams[name]),
    });
  columns.push({
    title: "Ran for",
    kind: "number",
    cell: ({ job }) => elapsed(job.start_time, job.end_time),
  });
  const tools =
    picked.length > 0
      ? [
          h("a", { href: here({ pick: "" }) }, "Clear"),
          h("a.button.primary", { href: here({ tab: "compare" }) }, `Compare ${picked.length}`),
        ]
      : trials.length > 1 && muted("Pick some to compare them.");
  return card(
    "Trials",
    tools,
    localTable(
      trials,
      empty("No trial has been created yet"),
      columns,
      spec.searcher?.smaller_is_better ? "value" : "-value",
    ),
  );
}

/**
 * @param {Trial[]} trials
 * @param {v1.Experiment} experiment
 */
export function sideBySide(trials, experiment) {
  const differing = varying(trials);
  /** @type {[import("../dom.js").View, (trial: Trial) => import("../dom.js").View][]} */
  const rows = [
    [
      "",
      ({ job }) =>
        h(
          "span.legend",
          null,
          h(
            "span",
            { style: { "--color": color(idsOf(trials).indexOf(job.id)) } },
            link(`job/${job.id}`, phase(job)),
          ),
        ),
    ],
    [`Best ${experiment.metric}`, ({ value }) => h("strong", null, number(value))],
    ["At step", ({ job }) => job.trial?.best_step],
    ["Ran for", ({ job }) => elapsed(job.start_time, job.end_time)],
    ["Restarts", ({ job }) => job.restarts],
  ];
  for (const name of namesIn(trials))
    rows.push([
      name,
      (trial) =>
        h(differing.includes(name) ? "mark" : "span.muted", null, shown(trial.hparams[name])),
    ]);
  return card(
    "Side by side",
    muted("Hyperparameters that differ are marked."),
    table(rows, null, [
      { title: "", cell: ([name]) => name },
      ...trials.map((trial) => ({
        title: `job/${trial.job.id}`,
        cell: (/** @type {typeof rows[0]} */ [, cell]) => cell(trial),
      })),
    ]),
  );
}
