// What the pages gain from a script. Every form also works without it.
function parsed(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  for (const part of page.querySelectorAll("noscript")) part.remove(); // The parser makes them live.
  return page;
}

function swap(selector, page) {
  const focused = document.activeElement?.id;
  document.querySelector(selector).replaceWith(page.querySelector(selector));
  if (focused) document.getElementById(focused)?.focus();
}

// A job's progress is fetched again until the job ends, and then its result takes the page's place.
async function poll() {
  if (!document.querySelector("#progress")) return;
  const address = location.href;
  const page = await fetch(address).then((answer) => answer.text()).then(parsed, () => null);
  if (address !== location.href) return;
  if (page?.querySelector("#progress")) swap("#progress", page);
  else if (page?.querySelector("main")) {
    const call = document.querySelector("#just-done");
    if (call) page.querySelector(".calls summary")?.after(call);
    swap("main", page);
    document.querySelector("h1").focus();
  }
  setTimeout(poll, 700);
}
setTimeout(poll, 300);

// A file is sent from here to show its progress, and to keep it at hand if it is refused.
function upload(form, button) {
  const files = form.file.files, status = form.querySelector("[role=status]");
  const bar = form.querySelector("progress"), request = new XMLHttpRequest();
  const failed = (why) => {
    [status.textContent, bar.hidden] = [why, true];
    form.removeAttribute("aria-busy");
  };
  if (files[0].size > form.dataset.mostBytes) return failed("The file is over the size limit.");
  [status.textContent, bar.hidden] = ["Sending the file…", false];
  request.upload.onprogress = (event) => (bar.value = event.loaded / event.total);
  request.upload.onload = () => {
    bar.removeAttribute("value");
    status.textContent = "Reading the file…";
    setTimeout(showShareRead, 300);
  };
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  async function showShareRead() {
    if (request.readyState === request.DONE) return;
    const share = await fetch(`${form.dataset.uploads}/${id}`).then((answer) => answer.json()).catch(() => null);
    if (Number.isFinite(share)) bar.value = share;
    setTimeout(showShareRead, 700);
  }
  request.onerror = () => failed("The file could not be sent. If it has changed, choose it again.");
  request.onload = () => {
    const page = parsed(request.responseText);
    if (!page.querySelector("main")) return failed(`The server answered ${request.status}.`);
    if (request.responseURL !== form.action) history.pushState(null, "", request.responseURL);
    document.title = page.title;
    document.body.replaceWith(page.body);
    const again = document.querySelector("#refused input[type=file]");
    if (again) again.files = files;
    scrollTo(0, 0);
    document.querySelector("h1").focus();
    setTimeout(poll, 300);
  };
  request.open("POST", form.action);
  request.setRequestHeader("X-Request-ID", id);
  request.send(new FormData(form, button));
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.hasAttribute("aria-busy")) return event.preventDefault();
  form.setAttribute("aria-busy", "true");
  if (form.dataset.mostBytes) {
    event.preventDefault();
    upload(form, event.submitter);
  }
});
addEventListener("popstate", () => location.hash || location.reload());
addEventListener("pageshow", () => document.querySelector("[aria-busy]")?.removeAttribute("aria-busy"));

// The whole dashed box takes a dropped file, and a dataset is named after its file unless renamed.
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    const box = event.target.closest?.(".drop"), input = box?.querySelector("input");
    if (!box) return;
    event.preventDefault();
    box.classList.toggle("over", kind === "dragover");
    if (kind !== "drop" || event.dataTransfer.files.length !== 1) return;
    input.files = event.dataTransfer.files;
    input.dispatchEvent(new Event("change", { bubbles: true }));
  });
}
document.addEventListener("change", ({ target }) => {
  const name = target.files?.length && target.form.elements.name;
  if (!name || (name.value && name.value !== name.dataset.suggested)) return;
  const stem = target.files[0].name.replace(/(\.\w+)+$/, "").replace(/[^\p{L}\p{M}\p{Nd}_.-]+/gu, " ");
  name.value = name.dataset.suggested = stem.replace(/^(ds_|mdl_|[ .-])+/, "").slice(0, 100).trim();
});

// While cut-offs are chosen, the server works out their rates again.
let timer, latest;
document.addEventListener("input", ({ target }) => {
  const form = target.form, twin = document.getElementById(target.dataset.twin);
  if (twin) twin.value = target.value.replace(",", ".");
  if (!form?.dataset.live || !target.closest("[data-refreshes]")) return;
  clearTimeout(timer);
  timer = setTimeout(async () => {
    const address = (latest = `${form.dataset.live}?${new URLSearchParams(new FormData(form))}`);
    const page = parsed(await (await fetch(address)).text());
    if (address !== latest) return;
    if (!page.querySelector("#rates")) return location.assign(address);
    for (const part of ["#bad-class", "#rates", ".calls"]) swap(part, page);
    history.replaceState(null, "", address); // So that Back returns to this choice.
  }, 150);
});

// Only the chosen algorithm's parameters are offered.
function showChosenParameters() {
  const chosen = document.querySelector("[name=algorithm]:checked")?.value;
  for (const part of document.querySelectorAll("[data-only-for]")) part.hidden = part.dataset.onlyFor !== chosen;
}
document.addEventListener("change", showChosenParameters);
addEventListener("pageshow", showChosenParameters);
