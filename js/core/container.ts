// How much memory the process may really have.

import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

/** The number after `label` in a file, if both exist. */
function numberIn(file: string, label = ''): number | undefined {
  if (!fs.existsSync(file)) return undefined;
  const match = new RegExp(`^${label}(\\d+)$`, 'm').exec(fs.readFileSync(file, 'utf8'));
  return match ? Number(match[1]) : undefined;
}

/** The folder of this process's memory cgroup, where that is of version 1. */
function version1Group(root: string): string | undefined {
  const membership = path.join(root, 'proc/self/cgroup');
  if (!fs.existsSync(membership)) return undefined;
  const name = /^\d+:memory:(.*)$/m.exec(fs.readFileSync(membership, 'utf8'))?.[1];
  if (name === undefined) return undefined;
  const mount = path.join(root, 'sys/fs/cgroup/memory');
  // A container sees its own group as the root, under the host's name for it.
  return [path.join(mount, name), mount].find(fs.existsSync);
}

/**
 * The container's limit, or else the machine's memory.
 *
 * Node reports a version 1 cgroup's soft limit where that is lower. But a soft limit is only a hint about whom to
 * reclaim from first (Docker's `--memory-reservation`, ECS's `memoryReservation`), and may be passed freely.
 */
export function availableMemory(root = '/'): number {
  const machine = os.totalmem();
  const reported = process.constrainedMemory() || Number.POSITIVE_INFINITY;
  const group = reported < machine ? version1Group(root) : undefined;
  if (group && numberIn(path.join(group, 'memory.soft_limit_in_bytes')) === reported) {
    return Math.min(
      machine,
      numberIn(path.join(group, 'memory.stat'), 'hierarchical_memory_limit ') ?? reported,
    );
  }
  return Math.min(machine, reported);
}
