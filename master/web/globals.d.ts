// index.html loads it.
declare const Chart: typeof import("chart.js").Chart;
