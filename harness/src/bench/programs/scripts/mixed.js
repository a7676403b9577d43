// Arithmetic, typed arrays, sorting, maps, regular expressions, JSON and big integers.
let seed = 1;
const random = () => (seed = (seed * 48271) % 2147483647);

const composite = new Uint8Array(300000);
let primes = 0;
for (let i = 2; i < composite.length; i++) {
  if (composite[i]) continue;
  primes++;
  for (let j = 2 * i; j < composite.length; j += i) composite[j] = 1;
}

const words = Array.from({ length: 20000 }, () => (random() % 50000).toString(36));
/** @type {Map<string, number>} */
const counts = new Map();
for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1);
const ranking = [...counts].sort((a, b) => b[1] - a[1] || (a[0] < b[0] ? -1 : 1));
const text = words.join(" ").replace(/\b(\d)([a-z]+)\b/g, "$2$1").toUpperCase();

let factorial = 1n;
for (let i = 2n; i <= 2000n; i++) factorial *= i;

JSON.stringify([primes, JSON.parse(JSON.stringify(ranking)), text, factorial.toString()]);
