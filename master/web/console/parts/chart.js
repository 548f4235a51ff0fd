// Line charts, drawn by Chart.js.

import { h } from "../dom.js";
import { number, stamp } from "../format.js";

/** @typedef {import("chart.js").ChartDataset<"line">} Line One without a label gets no tooltip. */
/**
 * @typedef {object} Drawing
 * @property {string} title
 * @property {unknown[]} from It is drawn again only when one of these changes.
 * @property {() => Line[]} lines
 * @property {boolean} [log]
 * @property {boolean} [times] Instead of steps
 * @property {number} [top] With it, the scale runs from zero to this at least.
 * @property {(value: number) => string} [format]
 * @property {(from: number, to: number) => void} [zoom] Gets the range of a drag.
 */

/** @type {Map<HTMLCanvasElement, {chart: import("chart.js").Chart<"line">, from: unknown[]}>} */
const charts = new Map();

export function dropUnseenCharts() {
  for (const [canvas, { chart }] of charts) {
    if (canvas.isConnected) continue;
    chart.destroy();
    charts.delete(canvas);
  }
}

/**
 * Chart.js would count from the first value, and knows no units of time.
 * @param {{min: number, max: number, width: number}} scale
 * @param {boolean} [times]
 */
function roundTicks({ min, max, width }, times) {
  const least = Math.max((max - min) / Math.min(Math.max(width / 90, 2), 8), 1);
  const steps = times
    ? [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10800, 21600, 86400, 604800, 2592000].map(
        (seconds) => seconds * 1000,
      )
    : [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least)));
  const step = steps.find((each) => each >= least) ?? least;
  const first = Math.ceil(min / step);
  return Array.from({ length: Math.floor(max / step) - first + 1 }, (_, index) => ({
    value: (first + index) * step,
  }));
}

/**
 * @param {Drawing} drawing
 * @returns {import("chart.js").ChartOptions<"line">}
 */
function optionsOf({ log, times, top, format = number }) {
  const style = getComputedStyle(document.body);
  const [color, line] = ["--muted", "--line"].map((name) => style.getPropertyValue(name));
  const grid = { color: line, drawBorder: false, drawTicks: false };
  const ticks = { color, padding: 8, maxTicksLimit: 6, maxRotation: 0 };
  /**
   * @param {number} time
   * @param {{value: number}[]} all
   */
  const clock = (time, all) => {
    const span = all[all.length - 1].value - all[0].value;
    return span > 86400e3
      ? stamp(time).slice(5, 16)
      : stamp(time).slice(11, span > 600e3 ? 16 : 19);
  };
  return {
    animation: false,
    maintainAspectRatio: false,
    parsing: false,
    interaction: { mode: "nearest", intersect: false },
    elements: { point: { radius: 0 }, line: { borderWidth: 1.75, borderJoinStyle: "round" } },
    scales: {
      x: {
        type: "linear",
        bounds: "data",
        grid,
        afterBuildTicks: (scale) => {
          scale.ticks = roundTicks(scale, times);
        },
        ticks: {
          ...ticks,

          callback: (at, _, all) => (times ? clock(+at, all) : number(+at)),
        },
      },
      y: {
        type: log ? "logarithmic" : "linear",
        bounds: log ? "data" : "ticks",
        grid,
        beginAtZero: !!top,
        suggestedMax: top,
        ticks: { ...ticks, callback: (at) => format(+at) },
      },
    },
    plugins: {
      legend: { display: false },
      tooltip: {
        filter: (item) => !!item.dataset.label,
        callbacks: {
          title: (items) =>
            items
              .slice(0, 1)
              .map(({ parsed }) => (times ? stamp(parsed.x) : `step ${number(parsed.x)}`)),
          label: (item) => `${item.dataset.label}: ${format(item.parsed.y)}`,
        },
      },
    },
  };
}

/** @param {Drawing} drawing */
export function chart(drawing) {
  const from = [...drawing.from, drawing.log, document.documentElement.dataset.theme];
  /** @param {HTMLCanvasElement} canvas */
  const drawn = (canvas) => {
    const known = charts.get(canvas);
    if (known?.from.every((each, index) => each === from[index])) return;
    const [data, options] = [{ datasets: drawing.lines() }, optionsOf(drawing)];
    if (known) Object.assign(known.chart, { data, options }).update();
    charts.set(canvas, {
      chart: known?.chart ?? new Chart(canvas, { type: "line", data, options }),
      from,
    });
  };
  /** @param {PointerEvent & {target: HTMLCanvasElement}} down */
  const onpointerdown = ({ target, offsetX, pointerId }) => {
    target.setPointerCapture(pointerId);
    target.onpointerup = (up) => {
      const scale = charts.get(target)?.chart.scales.x;
      const [low, high] = [offsetX, up.offsetX]
        .sort((a, b) => a - b)
        .map((x) => scale?.getValueForPixel(x) ?? 0);
      if (Math.abs(up.offsetX - offsetX) > 10) drawing.zoom?.(low, high);
    };
  };
  return h(
    "figure",
    { key: drawing.title },
    h("figcaption", null, drawing.title),
    h(
      "div.chart",
      null,
      h("canvas", { role: "img", "aria-label": drawing.title, drawn, onpointerdown }),
    ),
  );
}
