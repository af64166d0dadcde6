// Loopback-only FHIR R4 test server: Medplum's router and search matcher behind node:http.
// This file adds HTTP, CORS, /metadata, next links and the tests' commands on standard input.
import { once } from 'node:events';
import http from 'node:http';
import readline from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

globalThis.WebSocket ??= class {}; // @medplum/core names it at import time; Node 20 has none
const core = await import('@medplum/core');
const { readJson } = await import('@medplum/definitions');
const { FhirRouter, MemoryRepository } = await import('@medplum/fhir-router');

for (const name of ['profiles-types', 'profiles-resources']) {
  core.indexStructureDefinitionBundle(readJson(`fhir/r4/${name}.json`));
}
// Shared parameters such as `patient` are a union over some 30 types, evaluated for every stored
// resource. Indexing one branch per type gives the same matches far faster.
const perType = readJson('fhir/r4/search-parameters.json').entry.flatMap(({ resource }) =>
  resource.base.map((type) => {
    const own = resource.expression?.split(' | ').filter((branch) => branch.replace(/^\(/, '').startsWith(`${type}.`));
    const expression = resource.base.length > 1 && own?.length ? own.join(' | ') : resource.expression;
    return { resource: { ...resource, base: [type], expression } };
  }));
core.indexSearchParameterBundle({ resourceType: 'Bundle', entry: perType });

// The matcher is slow, so a search by patient first sets aside what is plainly someone else's.
class Repository extends MemoryRepository {
  searchSync(request) {
    const { resourceType, filters } = request;
    const patient = filters?.find(({ code, operator }) => code === 'patient' && operator === 'eq');
    const all = this.resources.get(resourceType);
    if (!all || !patient || patient.value.includes(',')) return super.searchSync(request);
    const id = patient.value.split('/').pop();
    const mayMatch = ([, each]) => ((each.subject ?? each.patient)?.reference ?? id).includes(id);
    this.resources.set(resourceType, new Map([...all].filter(mayMatch)));
    try {
      return super.searchSync(request);
    } finally {
      this.resources.set(resourceType, all);
    }
  }
}

const router = new FhirRouter();
const repo = new Repository();
const MAX_PAGE = Number(process.env.MAX_PAGE ?? 50);
const CAPABILITY = {
  resourceType: 'CapabilityStatement', status: 'active', date: '2024-01-01',
  kind: 'instance', fhirVersion: '4.0.1', format: ['json'], rest: [{ mode: 'server' }],
};

const route = (method, url, body) =>
  router.handleRequest({ method, url, body, pathname: '', params: {}, query: {} }, repo);

async function search(base, type, query) {
  const count = Math.min(Number(query.get('_count') ?? MAX_PAGE), MAX_PAGE);
  const offset = Number(query.get('_offset') ?? 0);
  query.set('_count', count);
  const [outcome, bundle] = await route('GET', `${type}?${query}`);
  if (!bundle) return [outcome];
  bundle.link = [{ relation: 'self', url: `${base}/${type}?${query}` }];
  if (count > 0 && offset + count < bundle.total) {
    query.set('_offset', offset + count);
    bundle.link.push({ relation: 'next', url: `${base}/${type}?${query}` });
  }
  return [outcome, bundle];
}

async function answer(request, base) {
  const url = new URL(request.url, base);
  const path = url.pathname.replace(/^\/fhir\/?/, '');
  const text = Buffer.concat(await request.toArray()).toString();
  if (request.method === 'OPTIONS') return [core.allOk];
  if (path === 'metadata') return [core.allOk, CAPABILITY];
  if (request.method === 'GET' && /^[A-Z]\w+$/.test(path)) return search(base, path, url.searchParams);
  if (request.method === 'POST' && path.endsWith('/_search')) {
    return search(base, path.split('/')[0], new URLSearchParams([...url.searchParams, ...new URLSearchParams(text)]));
  }
  return route(request.method, path + url.search, text ? JSON.parse(text) : undefined);
}

let delay = 0;
const seen = [];
const server = http.createServer(async (request, response) => {
  seen.push(`${request.method} ${request.url}`);
  if (delay) await sleep(delay);
  const [outcome, resource] = await answer(request, base).catch((error) => [core.normalizeOperationOutcome(error)]);
  response.writeHead(core.getStatus(outcome), {
    'content-type': 'application/fhir+json',
    'access-control-allow-origin': '*',
    'access-control-allow-headers': 'authorization, content-type',
  });
  response.end(JSON.stringify(resource ?? outcome));
});
const listen = (port) => once(server.listen(port, '127.0.0.1'), 'listening');
await listen(Number(process.env.PORT ?? 0));
const { port } = server.address();
const base = `http://127.0.0.1:${port}/fhir`;
console.log(base);

// Each command is answered with one line, once it has taken effect.
const commands = {
  stop: async () => { server.close().closeAllConnections(); },
  resume: async () => { await listen(port); },
  delay: (milliseconds) => { delay = Number(milliseconds); },
  seeding: (state) => { repo.seeding = state === 'on'; },
  requests: () => seen.splice(0).join('\t'),
};
for await (const line of readline.createInterface({ input: process.stdin })) {
  const [name, argument] = line.split(' ');
  console.log((await commands[name](argument)) ?? '');
}
