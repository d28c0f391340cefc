// Checks an AsyncAPI document with AsyncAPI's own parser, and says which messages fit which of its schemas.
// Usage: node check.mjs FILE, where FILE holds { "document": …, "messages": […] }.
// Prints, for each message, the names of the document's messages that it fits.

import { readFileSync } from "node:fs";
import { DiagnosticSeverity, Parser } from "@asyncapi/parser";
import Ajv from "ajv";

const input = JSON.parse(readFileSync(process.argv[2], "utf8"));
const { document, diagnostics } = await new Parser().parse(input.document);
const findings = diagnostics.filter(({ severity }) => severity <= DiagnosticSeverity.Warning);
if (!document || findings.length > 0) {
  console.error(findings.map(({ path, message }) => `${path.join("/")}: ${message}`).join("\n"));
  process.exit(1);
}

const ajv = new Ajv({ strict: false, validateFormats: false });
ajv.addSchema({ components: input.document.components }, "document");
const names = (message) =>
  Object.entries(input.document.components.messages)
    .filter(([key]) => ajv.validate(`document#/components/messages/${key}/payload`, message))
    .map(([, { name }]) => name);
console.log(JSON.stringify(input.messages.map(names)));
