// The front half of notebook.py: shows the elements that it sends, and reports what the user does.

// Elements that are still wanted stay in place, and with them the focus and a typed key.
function patch(parent, nodes) {
  const wanted = new Set(nodes.map((node) => node.key));
  for (const child of [...parent.childNodes]) if (!wanted.has(child.node?.key)) child.remove();
  nodes.forEach((node, index) => {
    let element = parent.children[index];
    if (element?.node.key !== node.key) {
      element = parent.insertBefore(document.createElement(node.tag), element ?? null);
    }
    const { attributes, content } = node;
    if (Array.isArray(content)) patch(element, content);
    else if (element.node?.content !== content) element.textContent = content;
    for (const name in element.node?.attributes) {
      if (!(name in attributes) && name !== "open") element.removeAttribute(name);
    }
    for (const [name, value] of Object.entries(attributes)) {
      if (name === "checked") element.checked = value !== "";
      else if (name !== "value" || node.tag === "option") element.setAttribute(name, value);
      else if (element.value !== value) element.value = value;
    }
    element.node = node;
  });
}

function render({ model, el }) {
  // A shadow root keeps the notebook's styles out, and the ids of two panels apart.
  const host = el.appendChild(document.createElement("div"));
  const [style, box] = ["style", "div"].map((tag) => document.createElement(tag));
  host.attachShadow({ mode: "open" }).append(style, box);
  host.dataset.lmSuppressShortcuts = "true";
  style.textContent = model.get("styles");
  box.className = "client-agent-js-profile-dlg caj-notebook";
  box.textContent = model.get("waiting");
  let awaited, screen;

  function send(message, buffers) {
    awaited = String(Math.random());
    model.send({ ...message, stamp: awaited }, undefined, buffers);
  }

  function choose(option) {
    const input = box.querySelector(`[aria-controls="${option.parentNode.id}"]`);
    input.value = option.dataset.value;
    input.focus();
    option.scrollIntoView({ block: "nearest" });
    send({ type: "set", name: input.name, value: input.value });
  }

  function receive(message) {
    if (message.download && box.matches(":focus-within, :hover")) {
      const href = `data:application/json;charset=utf-8,${encodeURIComponent(message.download.text)}`;
      Object.assign(document.createElement("a"), { href, download: message.download.name }).click();
    }
    if (message.download || (awaited && awaited !== message.stamp)) return;
    awaited = undefined;
    if (message.closed) return box.replaceChildren(message.closed);
    const focused = box.matches(":focus-within");
    const wasInvalid = box.querySelector("[aria-invalid]");
    patch(box, message.nodes);
    const invalid = box.querySelector("[aria-invalid]");
    if (focused && invalid && !wasInvalid) invalid.focus();
    else if (focused && (screen !== message.screen || !box.matches(":focus-within"))) {
      const start = `[name="${message.focus}"], [data-action="${message.focus}"]`;
      (box.querySelector(start) ?? box.querySelector("h2")).focus();
    }
    screen = message.screen;
  }

  box.oninput = async ({ target }) => {
    const { name, type, role } = target;
    if (type === "file") {
      // One byte past the limit is enough for the import to refuse it.
      const part = target.files[0]?.slice(0, model.get("most_bytes") + 1) ?? new Blob();
      return send({ type: "set", name }, [await part.arrayBuffer()]);
    }
    const value = type === "checkbox" ? (target.checked ? "on" : "") : target.value;
    send({ type: "set", name, value, search: role === "combobox" });
  };
  box.onclick = (event) => {
    const button = event.target.closest("[data-action]");
    const option = event.target.closest("[role=option]");
    if (option) choose(option);
    if (!button) return;
    event.preventDefault();
    send({ type: "act", name: button.dataset.action });
  };
  box.onkeydown = (event) => {
    // JupyterLab keeps Enter from submitting a form.
    if (event.key === "Enter" && !event.isComposing && event.target.matches("input:not([type=file])")) {
      event.preventDefault();
      box.querySelector("[type=submit]")?.click();
    }
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || event.target.role !== "combobox") return;
    event.preventDefault();
    const options = [...event.target.closest(".caj-field").querySelectorAll("[role=option]")];
    const at = options.findIndex((option) => option.dataset.value === event.target.value);
    if (options.length) choose(options.at((at < 0 ? Math.min(step, 0) : at + step) % options.length));
  };
  box.onsubmit = (event) => event.preventDefault();

  model.on("msg:custom", receive);
  send({ type: "show" });
  return () => model.off("msg:custom", receive);
}

export default { render };
