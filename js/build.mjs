// Builds the scripts, the types and the runtime: node js/build.mjs [OUT_DIR [PYTHON_SOURCE_DIR]]
// CLIENTAGENT_PYTHON_LIBRARIES may name a folder, such as site-packages, that holds fastjsonschema.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import * as esbuild from "esbuild";
import { loadPyodide } from "pyodide";

const VALIDATOR = "fastjsonschema==2.22.3";
const here = path.dirname(fileURLToPath(import.meta.url));
const out = path.resolve(process.argv[2] ?? path.join(here, "../dist"));
const source = path.resolve(process.argv[3] ?? path.join(here, "../src"));
const stock = path.dirname(fileURLToPath(import.meta.resolve("pyodide")));
const read = (...parts) => fs.readFileSync(path.join(...parts));

function fingerprint() {
  const hash = createHash("sha256").update(read(stock, "package.json")).update(esbuild.version);
  for (const folder of [here, path.join(source, "clientagent")]) {
    for (const name of fs.readdirSync(folder, { recursive: true }).sort()) {
      const matters = /\.(py|css|m?js|ts|txt)$/.test(name) && !/^cli\b|\bnative\b/.test(name);
      if (matters) hash.update(name).update(read(folder, name));
    }
  }
  return hash.digest("hex");
}

/** The folder that holds the one Python library that a page needs. */
function libraries() {
  const named = process.env.CLIENTAGENT_PYTHON_LIBRARIES;
  if (named) return path.resolve(named);
  const folder = path.join(stock, "../.cache", VALIDATOR.replace("==", "-"));
  if (fs.existsSync(folder)) return folder;
  const draft = `${folder}.${process.pid}`;
  const problems = [];
  for (const installer of ["uv pip", "python3 -m pip", "python -m pip", "pip3", "py -m pip"]) {
    const [program, ...words] = installer.split(" ");
    const run = spawnSync(program, [...words, "install", "--no-deps", "--target", draft, VALIDATOR]);
    if (run.status === 0) {
      if (!fs.existsSync(folder)) fs.renameSync(draft, folder);
      return folder;
    }
    problems.push(`${installer}: ${run.error ? "not found" : String(run.stderr).trim().slice(-200)}`);
  }
  throw new Error(
    `The build needs the Python library ${VALIDATOR}, and could not install it. Install pip or uv, ` +
      `or set CLIENTAGENT_PYTHON_LIBRARIES to a folder that holds it.\n${problems.join("\n")}`,
  );
}

/** Bytecode must come from the Python that will run it, so Pyodide itself makes the zip. */
async function bundlePython() {
  const pyodide = await loadPyodide();
  // Only the package: an installed one has native libraries beside it.
  pyodide.mountNodeFS("/source/clientagent", path.join(source, "clientagent"));
  const folder = libraries();
  for (const name of fs.readdirSync(folder).filter((name) => name.startsWith("fastjsonschema"))) {
    pyodide.mountNodeFS(`/source/${name}`, path.join(folder, name));
  }
  pyodide.runPython(read(here, "bundle.py").toString());
  return pyodide.globals.get("bundle")("/source").toJs();
}

/** Starts from the zip, to be sure that nothing is missing in it, and asks for the API. */
async function tryOut(zip, modules) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "clientagent-"));
  try {
    const stdLibURL = path.join(folder, "python.zip");
    fs.writeFileSync(stdLibURL, zip);
    const pyodide = await loadPyodide({ stdLibURL });
    for (const name of modules) pyodide.pyimport(name);
    const api = pyodide.pyimport("clientagent.hosts.browser.bridge").describe();
    return api.toJs({ dict_converter: Object.fromEntries });
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

async function bundleScript(entry, data, options) {
  const generated = {
    name: "generated",
    setup(build) {
      build.onResolve({ filter: /^clientagent:/ }, ({ path }) => ({ path, namespace: "data" }));
      build.onLoad({ filter: /./, namespace: "data" }, ({ path }) => ({
        contents: JSON.stringify(data[path.split(":")[1]]),
        loader: "json",
      }));
    },
  };
  const { outputFiles } = await esbuild.build({
    absWorkingDir: here,
    entryPoints: [entry],
    bundle: true,
    format: "esm",
    external: ["node:*", "ws"],
    plugins: [generated],
    write: false,
    ...options,
  });
  return outputFiles[0].contents;
}

async function build() {
  const [zip, modules] = await bundlePython();
  const api = await tryOut(zip, modules);
  const lock = { info: JSON.parse(read(stock, "pyodide-lock.json")).info, packages: {} };
  const data = { api, lock };
  return {
    "runtime/python.zip": zip,
    // Not .mjs, which some static servers give a media type that browsers refuse to run.
    "runtime/pyodide.asm.js": read(stock, "pyodide.asm.mjs"),
    "runtime/pyodide.asm.wasm": read(stock, "pyodide.asm.wasm"),
    "runtime/start.js": await bundleScript("runtime.js", data, { inject: ["watch.js"], minify: true }),
    "runtime/NOTICE.txt": read(here, "NOTICE.txt"),
    "clientagentjs.esm.js": await bundleScript("esm.js", data),
    "clientagentjs.global.js": await bundleScript("global.js", data, { format: "iife" }),
    "clientagentjs.d.ts": read(here, "clientagentjs.d.ts"),
  };
}

// The stamp names the sources that the output was made of, and then the output's files.
const stamp = path.join(out, "runtime/.stamp");
const wanted = fingerprint();
const [made, ...names] = fs.existsSync(stamp) ? read(stamp).toString().split("\n") : [];
if (made !== wanted || !names.every((name) => fs.existsSync(path.join(out, name)))) {
  const files = await build().catch((error) => {
    console.error(error.message);
    process.exit(1);
  });
  files["runtime/.stamp"] = [wanted, ...Object.keys(files)].join("\n");
  fs.mkdirSync(path.join(out, "runtime"), { recursive: true });
  for (const [name, content] of Object.entries(files)) {
    // Replaced in one step, since a server or another build may be at the same file.
    const draft = path.join(out, `${name}.${process.pid}`);
    fs.writeFileSync(draft, content);
    fs.renameSync(draft, path.join(out, name));
  }
  for (const name of names.filter((name) => !(name in files))) {
    fs.rmSync(path.join(out, name), { force: true });
  }
}
console.log(`Built ${out}`);
