// The command that applies the marks. The page holds no folder's name, but a browser that opens it
// as a file knows where it lies. A served page may be read on another machine than its run's, so
// its command carries the marks itself, and `redo` finds the run by the key in them.
const SERVED = location.protocol !== "file:";

function quotedFolder() {
  const folder = decodeURIComponent(location.pathname).replace(/\/[^/]*$/, "");
  const drive = /^\/[A-Za-z]:/.test(folder);
  const path = drive ? folder.slice(1) : location.host ? `//${location.host}${folder}` : folder;
  return drive && !/[$`%]/.test(path) ? `"${path}"` : `'${path.replaceAll("'", drive ? "''" : "'\\''")}'`;
}

// A file is named after its content (by FNV-1a), so that no other download can stand in for it.
function fileName(text) {
  const hash = [...text].reduce((sum, letter) => Math.imul(sum ^ letter.charCodeAt(0), 16777619), 2166136261);
  return `correction-${data.key.slice(0, 6)}-${(hash >>> 0).toString(36)}.json`;
}

let offered;
function offerCommand() {
  const changes = correction();
  const text = changes && JSON.stringify(changes);
  if (offered === text) return;
  offered = text;
  $("waiting").hidden = Boolean(text);
  $("ready").hidden = !text;
  $(SERVED ? "from-file" : "from-server").hidden = true;
  $("files").replaceChildren();
  $("command").textContent = "";
  if (!text) return;
  const name = fileName(text);
  if (!SERVED) $("files").append(element("a", { download: name, href: `data:application/json,${encodeURIComponent(text)}` }, name));
  $("command").textContent = `histowarp redo ${SERVED ? `. --correction base64:${btoa(text)}` : `${quotedFolder()} --correction ${name}`}`;
}

function copyCommand() {
  getSelection().selectAllChildren($("command"));
  // Only a secure page has the clipboard, and one served over plain HTTP is not.
  if (navigator.clipboard) navigator.clipboard.writeText($("command").textContent).catch(() => {});
  else document.execCommand("copy");
}
