import semver from 'semver';

export interface Release {
  version: string;
  /** The hosts that its wave has reached; absent means all. */
  wave?: string[];
  defect?: 'crashesWorkloads' | 'fallsBack' | 'neverBoots';
}

/** The update repository that every simulated host reads. */
export class Repository {
  /** Its signed metadata is past its date. */
  expired = false;
  /** The versions that its settings migrations cover; absent means all. */
  migrations?: string[];
  private releases: Release[] = [];

  publish(release: Release | string): void {
    const entry = typeof release === 'string' ? { version: release } : release;
    this.withdraw(entry.version);
    this.releases = [...this.releases, entry].sort((a, b) => semver.rcompare(a.version, b.version));
  }

  withdraw(version: string): void {
    this.releases = this.releases.filter((release) => release.version !== version);
  }

  reset(...versions: string[]): void {
    this.releases = [];
    this.expired = false;
    this.migrations = undefined;
    for (const version of versions) this.publish(version);
  }

  defectOf(version: string): Release['defect'] {
    return this.releases.find((release) => release.version === version)?.defect;
  }

  listedFor(host: string, ignoreWaves: boolean): string[] {
    return this.releases
      .filter(({ wave }) => ignoreWaves || (wave?.includes(host) ?? true))
      .map(({ version }) => version);
  }

  /** As the host's updater chooses. Above the newest release, which was withdrawn then, it goes down. */
  choose(listed: string[], running: string, lock: string): string | undefined {
    const [newest] = listed;
    if (lock !== 'latest') return listed.find((version) => version === lock.replace(/^v/, '') && version !== running);
    const withdrawn = semver.gt(running, this.releases[0]?.version ?? running);
    return newest && (withdrawn || semver.gt(newest, running)) ? newest : undefined;
  }
}
