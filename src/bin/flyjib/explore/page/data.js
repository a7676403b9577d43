// The data that the command embeds. `record.rs`, `code.rs`, `source.rs` and `page.rs` write these types.

/**
 * @typedef {object} Index
 * @property {About} about
 * @property {Func[]} functions
 *
 * @typedef {object} About
 * @property {string} version
 * @property {string} file
 * @property {"module" | "component" | "clif"} kind
 * @property {string | null} target
 * @property {string} settings
 * @property {string[]} patterns
 * @property {number} total
 * @property {number} left_out
 * @property {boolean} stripped
 * @property {{name: string, summary: string, late: boolean}[]} passes
 *
 * @typedef {object} Func
 * @property {string} name
 * @property {number} module
 * @property {number} index
 * @property {number | null} line
 * @property {"failed" | "changed" | "unchanged" | "declined"} status
 * @property {string | null} reason
 * @property {PassRecord[]} steps
 * @property {Size | null} stock
 * @property {Size | null} flyjib
 * @property {number[]} callees
 *
 * @typedef {object} PassRecord
 * @property {string} pass
 * @property {"changed" | "unchanged" | "skipped"} outcome
 * @property {Record<string, number>} counters
 * @property {number} fast_copies
 * @property {Note[]} notes
 *
 * @typedef {object} Note
 * @property {boolean} applied
 * @property {string} message
 * @property {string | null} block
 * @property {string} origin
 * @property {number | null} offset
 * @property {number | null} line
 * @property {SourceLine | null} source
 * @property {string | null} inlined
 * @property {string | null} advice
 * @property {number | null} share
 * @property {string | null} copy
 *
 * @typedef {[file: string, line: number]} SourceLine
 * @typedef {{files: Record<string, Record<number, string>>, places: Record<number, SourceLine>}} Excerpt
 *
 * @typedef {{bytes: number, spills: number, reloads: number}} Size
 *
 * @typedef {object} Code
 * @property {{name: string, edits: Edit[], fast_copies: string[], kernels: [heading: string, text: string][]}[]} stages
 * @property {Assembly} stock
 * @property {Assembly | null} flyjib
 *
 * @typedef {[keep: number, drop: number, add: string[]]} Edit
 * @typedef {Listing | {error: string}} Assembly
 *
 * @typedef {object} Listing
 * @property {string} text
 * @property {[origin: string | null, depth: number][]} blocks
 * @property {number[]} spill_lines
 * @property {number[]} reload_lines
 */

/**
 * @param {string} id
 * @returns {Promise<any>} The value in that element, or null if there is no such element.
 */
async function unpack(id) {
  const packed = document.getElementById(id)?.textContent;
  if (!packed) return null;
  const binary = atob(packed);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

/** @returns {Promise<Index>} */
export function loadIndex() {
  return unpack("index");
}

/**
 * @param {Func} func
 * @returns {Promise<Code | null>}
 */
export function loadCode(func) {
  return unpack(`code-${idOf(func)}`);
}

/**
 * @param {Func} func
 * @returns {Promise<Excerpt | null>}
 */
export function loadSource(func) {
  return unpack(`source-${idOf(func)}`);
}

/**
 * The part of a profile's run that the function's loops took.
 * @param {Func} func
 */
export function shareOf({ steps }) {
  return steps.flatMap((step) => step.notes).reduce((sum, note) => sum + (note.share ?? 0), 0);
}

/** @param {Func} func */
export function idOf(func) {
  return `${func.module}.${func.index}`;
}

/**
 * @param {PassRecord[]} steps
 * @param {boolean} applied
 */
export function countNotes(steps, applied) {
  return steps.reduce((sum, step) => sum + step.notes.filter((note) => note.applied === applied).length, 0);
}

/**
 * A message without the numbers of its values, blocks and slots, so that like ones are equal.
 * @param {string} message
 */
export function gist(message) {
  return message.replace(/\b(v|block|ss|dss|inst|fn)\d+\b/g, "$1…");
}
