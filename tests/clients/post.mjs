// Posts standard input twice with Node's own fetch: node post.mjs URL KEY

import { readFileSync } from "node:fs";

const [url, key] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${key}`, "Content-Type": "application/json" };
const body = readFileSync(0, "utf8");
for (let turn = 0; turn < 2; turn++) {
  console.log(await (await fetch(url, { method: "POST", headers, body })).text());
}
