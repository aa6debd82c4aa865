import { h } from './dom.js';
import { shellQuoted } from './format.js';
import { card, segments, snippet } from './parts.js';
import { state } from './state.js';

/** @type {Record<string, (url: string, model: string) => string>} */
const examples = {
  curl: (url, model) => `curl ${url}/chat/completions \\
  -H "Authorization: Bearer $RECUA_API_KEY" \\
  -H 'Content-Type: application/json' \\
  -d ${shellQuoted(JSON.stringify({ model, messages: [{ role: 'user', content: 'Hello' }] }))}`,
  Python: (url, model) => `import os
from openai import OpenAI

client = OpenAI(base_url=${JSON.stringify(url)}, api_key=os.getenv("RECUA_API_KEY", "none"))
reply = client.chat.completions.create(
    model=${JSON.stringify(model)},
    messages=[{"role": "user", "content": "Hello"}],
)
print(reply.choices[0].message.content)`,
};

let language = 'curl';

/** Lines to copy that call a model. @param {string} url @param {string} model */
export function connect(url, model) {
  const choice = segments('Language', Object.keys(examples).map((name) => [name, name]), language, (name) => {
    language = name;
    state.draw();
  });
  return card('Call it', h('div.padded', snippet(examples[language](url, model))), choice);
}
