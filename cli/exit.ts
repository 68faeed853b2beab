/** Ends the process with a command's exit code. This file has to load on an old Node. */
export async function exitAfter(command: () => Promise<number>): Promise<void> {
  // A reader such as `head` may stop early.
  process.stdout.on('error', () => process.exit(0));
  const exitCode = await command().catch((error: unknown) => {
    process.stderr.write(`gantry: ${(error as Error).message}\n`);
    return 1;
  });
  // Watches and port-forwards would keep the process alive.
  process.stdout.write('', () => process.exit(exitCode));
}
