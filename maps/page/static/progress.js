// How the work stands: the word in the top bar, the export, and the count of tiles.
import { $, counted } from "./elements.js";

/** The one word for how things stand, and its tone. */
function stateInAWord(status) {
  if (!status) return ["Reconnecting", "bad"];
  if (status.trouble) return ["Stalled", "bad"];
  if (status.reading) return [`Reading the ${status.reading}`, "busy"];
  if (status.training) return ["Training", "busy"];
  if (status.draft) return ["Refining the view", "busy"];
  if (!status.model) return ["Needs examples", "warn"];
  if (status.done < status.total)
    return status.workers === 0 ? ["Waiting for workers", "warn"] : ["Mapping", "busy"];
  return status.failed.length
    ? [`${counted(status.failed.length, "tile")} failed`, "bad"]
    : ["Up to date", "good"];
}

export function showProgress(status) {
  [$("state").textContent, $("state").dataset.tone] = stateInAWord(status);
  const exporting = { waiting: "Finishing the map…", writing: "Writing…" }[status?.export?.state];
  $("export").textContent = exporting ?? "Export";
  $("export").disabled = !status?.model || Boolean(exporting);
  $("download").hidden = status?.export?.state !== "done";
  $("download-assessment").hidden = !status?.export?.report?.length;
  if (!status) return;
  Object.assign($("progress"), { max: status.total, value: status.done });
  $("tiles").textContent = `${status.done.toLocaleString("en")} of ${counted(status.total, "tile")}`;
  $("workers").textContent = status.workers === null ? "" : counted(status.workers, "worker");
}
