// The HTTP API, from its OpenAPI description.

import { fill, heading, make } from "./dom.js";

export async function referencePage(page) {
  const { info, paths, components } = await (await fetch("/openapi.json")).json();
  const text = (marked = "") => marked.split("`").map((part, place) => (place % 2 ? make("code", part) : part));

  function shape(schema) {
    if (schema.$ref) return shape(components.schemas[schema.$ref.split("/").at(-1)]);
    if (schema.anyOf) return schema.anyOf.map(shape).join(" | ");
    if (schema.enum) return schema.enum.map((each) => `"${each}"`).join(" | ");
    if (schema.type === "array") return `[${(schema.prefixItems ?? [schema.items]).map(shape).join(", ")}${schema.prefixItems ? "" : ", …"}]`;
    if (schema.properties) return `{ ${Object.entries(schema.properties).map(([name, each]) => `${name}: ${shape(each)}`).join(", ")} }`;
    return schema.type;
  }

  function operation(path, method, { description, parameters = [], requestBody, responses }) {
    const json = (part) => part?.content?.["application/json"] && make("code", shape(part.content["application/json"].schema));
    const rows = [
      ...parameters.map((each) => [each.name, [each.required && "Required. ", make("code", shape(each.schema).replace(" | null", "")), " ", text(each.description)]]),
      ["body", json(requestBody) || requestBody?.description], ["answer", json(responses[200])],
    ];
    return make("section.operation", make("h2", make("span.badge.good", method.toUpperCase()), ` ${path}`), make("p", text(description)),
      make("dl", rows.filter(([, value]) => value).map(([name, value]) => [make("dt", name), make("dd", value)])));
  }

  fill(page, heading("HTTP API", make("a", { href: "/openapi.json" }, "openapi.json")), make("p", text(info.description)),
    make("pre", `curl -H "Authorization: Bearer $TOKEN" --data-binary @photo.jpg ${location.origin}/api/recognize`),
    Object.entries(paths).flatMap(([path, methods]) => Object.entries(methods).map(([method, each]) => operation(path, method, each))));
}
