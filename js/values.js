// JavaScript's side of the values that cross to Python and back. See hosts/browser/values.py.
import { maxAttachmentBytes } from "clientagent:api";

/** Marks an object to be handed over as it is. */
export class AsIs {
  constructor(thing) {
    this.thing = thing;
  }
}

/** A file whose bytes have been read. */
class Attachment {
  constructor(bytes, { type = "", name = "" }) {
    Object.assign(this, { bytes, about: { type, name } });
  }
}

const isBytes = (value) => value instanceof ArrayBuffer || ArrayBuffer.isView(value);

async function attachment(item) {
  if (isBytes(item)) return new Attachment(await new Blob([item]).arrayBuffer(), {});
  if (typeof item?.arrayBuffer === "function" && item.slice) {
    // Python refuses what is past the limit, so there is no need to read it all.
    return new Attachment(await item.slice(0, maxAttachmentBytes + 1).arrayBuffer(), item);
  }
  const page = globalThis.document?.baseURI ?? globalThis.location?.href;
  if ((typeof item === "string" || item instanceof URL) && URL.canParse(item, page)) {
    const url = new URL(item, page);
    if (url.protocol === "blob:") return attachment(await (await globalThis.fetch(url)).blob());
    if (/^(https?|data):/.test(url.protocol)) return url.href;
  }
  const message = "An attachment must be a File, a Blob, bytes, or an http(s): or data: URL.";
  throw Object.assign(new Error(message), { name: "InputError" });
}

/** The options with their files read, as a promise only if there are any. */
export function withFilesRead(options) {
  const given = options?.attachments;
  if (!given) return options;
  const many = typeof given === "object" && Symbol.iterator in given && !isBytes(given);
  const reading = Array.from(many ? given : [given], attachment);
  return Promise.all(reading).then((attachments) => ({ ...options, attachments }));
}

/** Tests often stand in for a Response with only the parts that they need. */
export async function asResponse(given) {
  if (given instanceof Response) return given;
  const body = given.body?.pipeTo
    ? given.body
    : ((await given.text?.()) ?? JSON.stringify(await given.json?.()));
  const status = given.status ?? (given.ok === false ? 500 : 200);
  return new Response(body || null, { status, headers: given.headers?.entries && given.headers });
}

/** A Standard Schema, as its JSON Schema and a function that Python can validate with. */
function standardSchema(standard) {
  if (!standard.jsonSchema) {
    throw new TypeError(
      `This ${standard.vendor} schema can't give its JSON Schema. Use a version that supports ` +
        "Standard JSON Schema, such as Zod 4.2, or pass a JSON Schema.",
    );
  }
  const describe = ({ path = [], message }) =>
    `${path.map((step) => String(step?.key ?? step)).join(".") || "output"}: ${message}`;
  const validate = async (input) => {
    const { value, issues } = await standard.validate(input);
    return { value, problems: issues ? issues.map(describe).join("; ") || "invalid" : "" };
  };
  // A copy, since Zod's JSON Schema is itself a Standard Schema.
  return [validate, { schema: { ...standard.jsonSchema.input({ target: "draft-2020-12" }) } }];
}

/** `pack` and `unpack` for one runtime. */
export function codec(mark) {
  /** `hold` decides how Python is to hold each function. */
  function pack(value, hold = (_, callback) => callback) {
    const kept = [];
    const signals = [];
    const keep = (kind, thing, more) => ({ [mark]: kind, index: kept.push(thing) - 1, ...more });
    const text = JSON.stringify(value, function (key, json) {
      const item = this[key];
      if (item?.["~standard"]) return keep("schema", ...standardSchema(item["~standard"]));
      if (typeof item === "function") return keep("function", hold(key, item));
      if (item instanceof AsIs) return keep("thing", item.thing);
      if (item instanceof Attachment) return keep("attachment", item.bytes, item.about);
      if (typeof item?.aborted === "boolean" && item.addEventListener) {
        signals.push(item);
        return keep("signal", item);
      }
      return json;
    });
    return { text, kept, signal: signals[0] };
  }

  /** `wrap` makes an agent or a session of its Python object. */
  function unpack(packed, wrap = (_, handle) => handle.destroy()) {
    const [text, ...kept] = typeof packed === "string" ? [packed] : packed;
    if (!text.includes(mark)) return JSON.parse(text);
    return JSON.parse(text, (_, value) => {
      if (!value?.[mark]) return value;
      const { [mark]: kind, index, message, ...fields } = value;
      if (kind === "error") return Object.assign(new Error(message), fields);
      return kind === "thing" ? kept[index] : wrap(kind, kept[index]);
    });
  }

  return { pack, unpack };
}
