// Starts the Chromium on PATH for the tests and the benchmark. NODE_PATH leads to the npm tools.
const { execFileSync } = require('node:child_process');
const { chromium } = require('playwright-core');

const OFFLINE = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];

exports.launch = () =>
  chromium.launch({
    executablePath: execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(),
    args: OFFLINE,
  });
