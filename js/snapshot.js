/** Arguments as they are now, for a call that begins later: a page may reuse an object or empty a file input. */
export function snapshot(value) {
  if (Array.isArray(value) || value?.[Symbol.toStringTag] === "FileList") return Array.from(value, snapshot);
  const isData = value?.constructor === Object && !("~standard" in value || "aborted" in value);
  return isData ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, snapshot(item)])) : value;
}
