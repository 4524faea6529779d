/** Checks an equation as the page prints it, allowing only for the digits that it leaves out. */
import assert from "node:assert/strict";

const NUMBER = /\d+\.\d+(?:e−?\d+)?/g;
/** Sums of float32 in another order, as a share of each term. */
const ROUNDING = 2e-6;

/** By its Taylor series, which is good to 1e-6 up to 4, where erf is 1 within 2e-8. */
function erf(x) {
  if (Math.abs(x) > 4) return Math.sign(x);
  let sum = 0;
  for (let n = 0, term = x; n < 120; n++, term *= (-x * x) / n) sum += term / (2 * n + 1);
  return (2 * sum) / Math.sqrt(Math.PI);
}

const FUNCTIONS = {
  exp: Math.exp,
  ln: Math.log,
  tanh: Math.tanh,
  sqrt: Math.sqrt,
  relu: (x) => Math.max(x, 0),
  gelu: (x) => (x * (1 + erf(x / Math.SQRT2))) / 2,
  gelu_tanh: (x) => (x * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3)))) / 2,
  silu: (x) => x / (1 + Math.exp(-x)),
};

export function evaluate(printed) {
  const code = printed
    .replaceAll("−", "-")
    .replaceAll("×", "*")
    .replace(/√(\d+)/g, "sqrt($1)");
  return new Function(...Object.keys(FUNCTIONS), `return ${code}`)(...Object.values(FUNCTIONS));
}

/** Each number may be off by half its last digit, so the sides may differ by what all that makes. */
export function assertEquation(equation) {
  const difference = `${equation.replace(" = ", " − (")})`;
  const error = evaluate(difference);
  let allowed = 0;
  for (const { 0: number, index } of difference.matchAll(NUMBER)) {
    const [digits, exponent = 0] = number.split("e");
    const lastDigit = 10 ** (evaluate(exponent + "") - digits.split(".")[1].length);
    const nudged = evaluate(number) * (1 + ROUNDING) + lastDigit / 2;
    const changed = difference.slice(0, index) + nudged + difference.slice(index + number.length);
    allowed += Math.abs(evaluate(changed) - error);
  }
  assert(Math.abs(error) <= allowed, `${equation} is off by ${error}`);
}
