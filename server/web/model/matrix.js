/** The little linear algebra that the viewer does itself. */

/** Marks a cell that a mask hides, as the API does in scores. */
export const BLOCKED = -Infinity;

export class Matrix {
  /**
   * @param {number} rows
   * @param {number} columns
   * @param {Float32Array} [values]  Row-major.
   */
  constructor(rows, columns, values = new Float32Array(rows * columns)) {
    this.rows = rows;
    this.columns = columns;
    this.values = values;
  }

  /**
   * @param {number} rows
   * @param {number} columns
   * @param {(row: number, column: number) => number} valueAt
   */
  static from(rows, columns, valueAt) {
    const matrix = new Matrix(rows, columns);
    for (let i = 0; i < rows; i++) {
      for (let j = 0; j < columns; j++) matrix.values[i * columns + j] = valueAt(i, j);
    }
    return matrix;
  }

  /**
   * @param {number} row
   * @param {number} column
   */
  at(row, column) {
    return this.values[row * this.columns + column];
  }

  /** @param {number} row */
  row(row) {
    return this.values.subarray(row * this.columns, (row + 1) * this.columns);
  }

  transposed() {
    return Matrix.from(this.columns, this.rows, (i, j) => this.at(j, i));
  }

  /** @param {(value: number, row: number, column: number) => number} change */
  map(change) {
    return Matrix.from(this.rows, this.columns, (i, j) => change(this.at(i, j), i, j));
  }
}

/** @param {number} count */
export const range = (count) => Array.from({ length: count }, (_, i) => i);

/**
 * @param {Float32Array} a
 * @param {Float32Array} b
 */
export function dot(a, b) {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

/** @param {Matrix[]} parts  All of one shape. */
export function sideBySide(parts) {
  const { rows, columns } = parts[0];
  return Matrix.from(rows, parts.length * columns, (i, j) =>
    parts[Math.floor(j / columns)].at(i, j % columns),
  );
}

/**
 * The Euclidean distance between each row of one matrix and the same row of the other.
 * @param {Matrix} a
 * @param {Matrix} b
 */
export function rowDistances(a, b) {
  const difference = a.map((value, i, j) => value - b.at(i, j));
  return range(a.rows).map((i) => Math.sqrt(dot(difference.row(i), difference.row(i))));
}

/**
 * Shrinks a matrix to at most this size, keeping the value of largest magnitude from each block of
 * cells: a mean would turn a diagonal of ones grey. A block is blocked only if all of it is.
 * @param {Matrix} matrix
 * @param {number} mostRows
 * @param {number} mostColumns
 */
export function pool(matrix, mostRows, mostColumns) {
  if (matrix.rows <= mostRows && matrix.columns <= mostColumns) return matrix;
  const rows = Math.max(Math.floor(Math.min(matrix.rows, mostRows)), 1);
  const columns = Math.max(Math.floor(Math.min(matrix.columns, mostColumns)), 1);
  const top = (/** @type {number} */ i) => Math.floor((i * matrix.rows) / rows);
  const left = (/** @type {number} */ j) => Math.floor((j * matrix.columns) / columns);
  return Matrix.from(rows, columns, (i, j) => {
    let largest = BLOCKED;
    for (let row = top(i); row < top(i + 1); row++) {
      for (let column = left(j); column < left(j + 1); column++) {
        const value = matrix.at(row, column);
        if (value === BLOCKED) continue;
        if (largest === BLOCKED || Math.abs(value) > Math.abs(largest)) largest = value;
      }
    }
    return largest;
  });
}

/**
 * Weights with their hidden cells marked, which would otherwise look like very small weights.
 * @param {Matrix} weights
 * @param {Matrix} scores
 */
export function markBlocked(weights, scores) {
  return weights.map((weight, i, j) => (scores.at(i, j) === BLOCKED ? BLOCKED : weight));
}
