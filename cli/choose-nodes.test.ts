import { expect, test } from '@jest/globals';
import { memoryFleet, catchUp } from '../test/memory.js';
import { chooseNodes, resolveName } from './choose-nodes.js';

const NAMES = ['ip-10-0-1-7', 'ip-10-0-1-70.ec2.internal', 'ip-10-0-2-8.ec2.internal'];

test.each([
  ['ip-10-0-1-7', NAMES[0]],
  ['ip-10-0-1-70', NAMES[1]],
  ['brs-ip-10-0-2', NAMES[2]],
])('%s means %s', (typed, name) => {
  expect(resolveName(NAMES, typed)).toBe(name);
});

test.each([
  ['ip-10-0-1', /start of 2 names: ip-10-0-1-7, ip-10-0-1-70/],
  ['', /there is no node/],
  ['brs-', /there is no node/],
  ['10-0-2-8', /nearest names are ip-10-0-2-8/],
])('"%s" is refused', (typed, cause) => {
  expect(() => resolveName(NAMES, typed)).toThrow(cause);
});

test.each([
  [['a', 'b1', 'a1'], {}, 'a1 b1'],
  [[], { pool: 'b' }, 'b1 b2'],
  [[], { selector: 'zone=x' }, 'a1 b1'],
  [[], { selector: 'zone=x', pool: 'b' }, 'b1'],
  [[], { all: true, pool: 'b' }, 'b2'],
  [[], { all: true, pool: 'default' }, 'a1 gone'],
  [[], { all: true, selector: 'zone=x' }, 'a1'],
  [[], {}, /either name nodes/],
  [['a1'], { pool: 'b' }, /either name nodes/],
  [[], { pool: 'c' }, /no pool "c"; allowed: b, default/],
  [[], { selector: '' }, /allowed: a label selector/],
  [[], { selector: 'zone=z' }, /no node .* matches/],
])('the nodes for %j %j', async (typed, options, expected) => {
  const { fleet, cli } = await memoryFleet(['a1', 'b1', 'b2'], { pools: [{ name: 'b', selector: 'b' }] });
  for (const [name, labels] of Object.entries({ a1: { zone: 'x' }, b1: { b: '', zone: 'x' }, b2: { b: '' } }))
    fleet.patchNode(name, { metadata: { labels } });
  await catchUp(cli);
  const candidates = { all: () => ['a1', 'b2', 'gone'], gone: [{ node: { name: 'gone' }, pool: 'default' }] };
  const choose = () => chooseNodes(cli, typed, options, candidates).join(' ');
  if (expected instanceof RegExp) expect(choose).toThrow(expected);
  else expect(choose()).toBe(expected);
});
