// The languages that the editor highlights.

import { cpp, gasArm, parseMixed, pythonLanguage, StreamLanguage } from "../../vendor/editor.min.js";

const C_FILE = /\.(c|cc|cpp|cxx|cu|cuh|h)$/;
const C_LINE = /^[ \t]*(#include\b|extern "C"|__global__ |void |(torch|at)::Tensor )/m;
const C_FUNCTION = /\)\s*\{/;
const PYTHON_LINE = /^(import \w|from \S+ import |def \w+\()/m;

const ASSEMBLY = StreamLanguage.define(gasArm);
const C = StreamLanguage.define(cpp);

/** Many kernels are C++ or CUDA in a long string, for load_inline. */
function embeddedC({ name, from, to }, input) {
  const text = name === "String" ? input.read(from, to) : "";
  const opening = /^r?("""|''')/i.exec(text);
  if (!opening || !C_LINE.test(text)) return null;
  const closing = text.endsWith(opening[1]) ? opening[1].length : 0;
  return { parser: C.parser, overlay: [{ from: from + opening[0].length, to: to - closing }] };
}

const PYTHON = pythonLanguage.configure({ wrap: parseMixed(embeddedC) });

const isPython = (text) => PYTHON_LINE.test(text);

/** The name that a problem proposes, with the suffix that the text needs. */
export function fittingFile(proposed, text) {
  if (isPython(text)) return withSuffix(proposed, ".py");
  return proposed.endsWith(".c") && !C_FUNCTION.test(text) ? withSuffix(proposed, ".s") : proposed;
}

export const withSuffix = (file, suffix) => file.replace(/\.\w+$/, suffix);

/** A problem may take several languages, so the text tells where it can, and the file's suffix otherwise. */
export function languageOf(name, text) {
  if (/\.s$/i.test(name)) return ASSEMBLY;
  if (isPython(text)) return PYTHON;
  return C_FILE.test(name) || C_LINE.test(text) ? C : PYTHON;
}
