// Learning curves, for one job or overlaid for many.

import { h } from "../dom.js";
import { color, count, number } from "../format.js";
import { ask } from "../live.js";
import { here, param, setParams } from "../route.js";
import { chart } from "./chart.js";
import { search, toggle } from "./forms.js";
import { card, code, empty, link, loading, muted } from "./layout.js";

const MOST_CHARTS = 6;

/**
 * An exponential average, corrected for its start.
 * @param {number[]} values
 * @param {number} weight
 */
export function smooth(values, weight) {
  let [sum, total] = [0, 0];
  return values.map((value) => {
    sum = weight * sum + value;
    total = weight * total + 1;
    return sum / total;
  });
}

/**
 * @param {v1.Curve} curve
 * @param {string} faint
 * @param {string} strong
 * @returns {import("./chart.js").Line[]}
 */
function linesOf({ job_id, steps, means, lows, highs, points }, faint, strong) {
  const weight = Math.min(Math.max(+param("smooth") || 0, 0), 0.99);
  /**
   * @param {number} y
   * @param {number} index
   */
  const point = (y, index) => ({ x: +steps[index], y: param("log") && y <= 0 ? NaN : y });
  const main = { label: `job/${job_id}`, data: smooth(means, weight).map(point), color: strong };
  if (!weight && +points === steps.length) return [main];
  // Behind it, a line through every extreme, so that neither buckets nor smoothing hide a spike.
  const data = steps.flatMap((_, index) => [point(lows[index], index), point(highs[index], index)]);
  return [main, { data, color: faint }];
}

/**
 * @param {string[]} job_ids
 * @param {string} name
 * @param {boolean} still
 */
function samplesOf(job_ids, name, still) {
  const [first_step, last_step] = ["from", "to"].map((end) => /^-?\d+$/.exec(param(end))?.[0]);
  const buckets = Math.min(Math.floor(8000 / job_ids.length), 500);
  return ask(
    "SampleMetric",
    { job_ids, name, buckets, first_step, last_step },
    { slot: name, still },
  )?.curves;
}

/**
 * @param {string[]} job_ids
 * @param {string} name
 * @param {boolean} still
 */
function metricChart(job_ids, name, still) {
  const curves = samplesOf(job_ids, name, still);
  const broken = curves?.filter((curve) => curve.broken_steps.length) ?? [];
  /** @param {v1.Curve} curve */
  const hue = (curve) => job_ids.indexOf(curve.job_id);
  return h(
    "div",
    { "data-metric": name, "data-points": curves?.reduce((sum, curve) => sum + +curve.points, 0) },
    chart({
      title: name,
      from: [curves, param("smooth")],
      log: !!param("log"),
      lines: () =>
        (curves ?? []).flatMap((curve) =>
          linesOf(curve, color(hue(curve), 0.3), color(hue(curve))),
        ),
      zoom: (from, to) =>
        (location.hash = here({ from: `${Math.floor(from)}`, to: `${Math.ceil(to)}` })),
    }),
    broken.length > 0 &&
      h(
        "p.note.bad",
        null,
        "Not finite: ",
        broken
          .slice(0, 5)
          .map((curve) => `job/${curve.job_id} by step ${number(+curve.broken_steps[0])}`)
          .join(", "),
        broken.length > 5 && ` and ${broken.length - 5} more`,
      ),
  );
}

/**
 * @param {string} title
 * @param {string[]} job_ids
 * @param {boolean} still They have all finished.
 * @param {v1.SearcherSpec} [searcher] Its metric comes first, and its measure of time is left out.
 */
export function curves(title, job_ids, still, searcher) {
  const names = ask("ListMetricNames", { job_ids }, { still })?.names;
  const [first, time] = [searcher?.metric, searcher?.time_metric].map(
    (name) => `validation/${name}`,
  );
  // The first chart of a search is known in advance, so it need not wait for the names.
  if (!names && searcher?.metric && job_ids.length > 0) samplesOf(job_ids, first, still);
  if (!names) return card(title, null, loading());
  if (!names.length) {
    return card(
      title,
      null,
      empty(
        "No metrics have been reported",
        "Write TensorBoard event files, or append lines such as ",
        code('{"step": 1, "training": {"loss": 0.5}}'),
        " to the file ",
        code("$DROVER_REPORT"),
        ".",
      ),
    );
  }
  const matching = names
    .filter((name) => (param("metric") ? name.includes(param("metric")) : name !== time))
    .sort((a, b) => +(b === first) - +(a === first));
  const tools = [
    names.length > 2 && search("Metric", "metric"),
    (param("from") || param("to")) && h("a", { href: here({ from: "", to: "" }) }, "All steps"),
    search("From step", "from", { type: "number", class: "medium" }),
    search("To step", "to", { type: "number", class: "medium" }),
    h(
      "label.row",
      null,
      "Smoothing",
      h("input", {
        type: "range",
        min: 0,
        max: 0.99,
        step: 0.01,
        value: param("smooth", "0"),
        oninput: (/** @type {import("./forms.js").Input} */ { target }) =>
          setParams({ smooth: target.value }),
      }),
    ),
    toggle("Log scale", "log"),
  ];
  return card(
    title,
    tools,
    h(
      "div.grid",
      null,
      matching.slice(0, MOST_CHARTS).map((name) => metricChart(job_ids, name, still)),
    ),
    !matching.length && empty("No metric has that in its name"),
    matching.length > MOST_CHARTS &&
      muted(`Search by name for ${count(matching.length - MOST_CHARTS, "further metric")}.`),
    job_ids.length > 1 &&
      h(
        "div.legend",
        null,
        job_ids.map((id, index) =>
          h("span", { style: { "--color": color(index) } }, link(`job/${id}`)),
        ),
      ),
  );
}
