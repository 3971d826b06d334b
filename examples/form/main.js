const $ = (id) => document.getElementById(id);
let waiting = false;
const agent = ClientAgent.createAgent({
  // A sentence that was sent before there was a model is filled in once there is one.
  onEvent({ type }) {
    if (type === "profile:active" && waiting) queueMicrotask(() => $("assistant").requestSubmit());
  },
});
const fields = [...$("booking").elements].filter((field) => field.name);
const FORMATS = {
  date: "^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])$",
  time: "^([01][0-9]|2[0-3]):[0-5][0-9]$",
};

const property = (field) => (field.type === "checkbox" ? "checked" : "value");
const report = (text) => ($("status").textContent = text);

/** What a field accepts, as JSON Schema. */
function schemaOf(field) {
  if (field.type === "checkbox") return { type: "boolean" };
  if (field.type === "number") {
    const limit = (name, value) => value && { [name]: Number(value) };
    return { type: "integer", ...limit("minimum", field.min), ...limit("maximum", field.max) };
  }
  if (field.options) {
    return { type: "string", enum: [...field.options].map(({ value }) => value).filter(Boolean) };
  }
  return { type: "string", ...(FORMATS[field.type] && { pattern: FORMATS[field.type] }) };
}

const schema = {
  type: "object",
  properties: Object.fromEntries(
    fields.map((field) => [field.name, { anyOf: [schemaOf(field), { type: "null" }] }]),
  ),
  required: fields.map((field) => field.name),
  additionalProperties: false,
};

async function fill() {
  await ClientAgent.ready;
  waiting = !agent.isReady();
  if (waiting) {
    report("Connect a model first.");
    return agent.openConfigPanel();
  }
  // The answer has been checked against the schema by the time it arrives here.
  const { output } = await agent.ask($("sentence").value, {
    instructions: `Fill in the form from the user's words. Use null for what they don't say.
      Dates are YYYY-MM-DD and times are 24-hour HH:MM. Today is ${new Date().toDateString()}.`,
    output: schema,
  });

  const filled = fields.filter((field) => output[field.name] !== null);
  const before = new Map(filled.map((field) => [field, field[property(field)]]));
  for (const field of fields) field.classList.toggle("filled", before.has(field));
  for (const field of filled) field[property(field)] = output[field.name];
  report(`Filled in ${filled.length} of ${fields.length} fields. Check them before you book.`);

  $("undo").hidden = false;
  $("undo").onclick = () => {
    for (const [field, value] of before) {
      field[property(field)] = value;
      field.classList.remove("filled");
    }
    $("undo").hidden = true;
    $("fill").focus();
    report("Undone.");
  };
}

$("assistant").onsubmit = async (event) => {
  event.preventDefault();
  if ($("booking").ariaBusy) return;
  $("booking").ariaBusy = true;
  report("Filling in…");
  await fill().catch((error) => report(error.message));
  $("booking").ariaBusy = null;
};
$("settings").onclick = () => agent.openConfigPanel();
$("booking").oninput = (event) => event.target.classList.remove("filled");
$("booking").onsubmit = (event) => {
  event.preventDefault();
  report("This is an example, so nothing was booked.");
};
