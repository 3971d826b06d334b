// Builds the scripts, the types and the runtime: node js/build.mjs [OUT_DIR [PYTHON_SOURCE_DIR]]
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import * as esbuild from "esbuild";
import { loadPyodide } from "pyodide";

const here = path.dirname(fileURLToPath(import.meta.url));
const out = path.resolve(process.argv[2] ?? path.join(here, "../dist"));
const source = path.resolve(process.argv[3] ?? path.join(here, "../src"));
const stock = path.dirname(fileURLToPath(import.meta.resolve("pyodide")));
const read = (...parts) => fs.readFileSync(path.join(...parts));

function fingerprint() {
  const hash = createHash("sha256").update(read(stock, "package.json")).update(esbuild.version);
  for (const folder of [here, path.join(source, "clientagent")]) {
    for (const name of fs.readdirSync(folder, { recursive: true }).sort()) {
      const matters = /\.(py|css|m?js|ts|whl|txt)$/.test(name) && !/^cli\b|\bnative\b/.test(name);
      if (matters) hash.update(name).update(read(folder, name));
    }
  }
  return hash.digest("hex");
}

/** Bytecode must come from the Python that will run it, so Pyodide itself makes the zip. */
async function bundlePython() {
  const pyodide = await loadPyodide();
  // Only the package: an installed one has native libraries beside it.
  pyodide.mountNodeFS("/source/clientagent", path.join(source, "clientagent"));
  pyodide.mountNodeFS("/js", here);
  const wheels = fs.readdirSync(path.join(here, "wheels")).filter((name) => name.endsWith(".whl"));
  pyodide.runPython(read(here, "bundle.py").toString());
  const zip = pyodide.globals.get("bundle")("/source", pyodide.toPy(wheels.map((w) => `/js/wheels/${w}`)));
  const methods = pyodide.pyimport("clientagent.hosts.browser.bridge").describe();
  return { zip: zip.toJs(), methods: methods.toJs({ dict_converter: Object.fromEntries }) };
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
  const { zip, methods } = await bundlePython();
  const lock = { info: JSON.parse(read(stock, "pyodide-lock.json")).info, packages: {} };
  const data = { methods, lock };
  return {
    "runtime/python.zip": zip,
    "runtime/pyodide.asm.mjs": read(stock, "pyodide.asm.mjs"),
    "runtime/pyodide.asm.wasm": read(stock, "pyodide.asm.wasm"),
    "runtime/start.mjs": await bundleScript("runtime.js", data, { inject: ["watch.js"], minify: true }),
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
}
console.log(`Built ${out}`);
