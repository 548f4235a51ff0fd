import { stream } from "../api.js";
import { h } from "../dom.js";
import { bytes, stamp } from "../format.js";
import { keep, query, redraw } from "../live.js";
import { tarButton } from "./checkpoints.js";
import { button } from "./forms.js";
import { card, code, empty, muted } from "./layout.js";
import { localTable } from "./tables.js";

/**
 * @param {string} reference
 * @param {string} path
 */
async function list(reference, path) {
  const pages = [];
  for await (const page of stream("ListFiles", { reference, path })) pages.push(page);
  return {
    files: pages.flatMap((page) => page.files),
    warnings: pages.flatMap((page) => page.warnings),
  };
}

/**
 * What a job has written, one folder at a time.
 * @param {string} reference
 */
export function files(reference) {
  const place = keep("folder", () => ({ path: "" }));
  const found = query("files", [reference, place.path], () => list(reference, place.path));
  /** @param {string} path */
  const go = (path) => () => {
    place.path = path;
    redraw();
  };
  /** @param {string} path */
  const nameOf = (path) => path.slice(path.lastIndexOf("/") + 1);
  return card(
    "Files",
    place.path &&
      h(
        "div.row",
        null,
        code(place.path),
        button("Up", go(place.path.split("/").slice(0, -1).join("/"))),
      ),
    found?.warnings.map((text) => muted(text)),
    localTable(
      found?.files,
      empty(
        "There are no files",
        "What a job writes in its working directory or in ",
        code("$DROVER_OUTPUT_DIR"),
        " is kept.",
      ),
      [
        {
          title: "Name",
          sort: "name",
          value: (each) => each.path,
          cell: ({ path, type, target }) =>
            type === "folder"
              ? button(`${nameOf(path)}/`, go(path))
              : nameOf(path) + (type === "link" ? ` → ${target}` : ""),
        },
        {
          title: "Size",
          kind: "number",
          sort: "size",
          value: (each) => +each.size,
          cell: (each) => each.type === "file" && bytes(each.size),
        },
        {
          title: "Modified",
          sort: "modified",
          value: (each) => Date.parse(each.modify_time ?? ""),
          cell: (each) => stamp(each.modify_time),
        },
        {
          title: "",
          kind: "fit",
          cell: ({ path }) => tarButton("DownloadFiles", { reference, path }, nameOf(path)),
        },
      ],
      "name",
    ),
  );
}
