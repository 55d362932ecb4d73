// A small workload for the soak harness. PLANT names the fault that it develops after a few healthy jobs.

const { isMainThread } = require('node:worker_threads');

const HEALTHY_JOBS = 5;
const MARKUP = '<img src=x onerror=alert(1)>';

exports.setUp = ({ tf }) => {
  const hoard = [];
  const faults = {
    crash: () => process.kill(process.pid, 'SIGSEGV'),
    exit: () => process.exit(0),
    block: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
    stall: () => new Promise(() => {}),
    answer: () => 'another',
    workersAnswer: () => (isMainThread ? undefined : 'another'),
    tensors: () => void tf.scalar(1),
    error() {
      console.log(MARKUP);
      throw new Error(MARKUP);
    },
  };
  let jobs = 0;
  return {
    jobs: {
      async [MARKUP]() {
        const sum = tf.tidy(() => tf.ones([10, 10]).sum().arraySync());
        return (++jobs > HEALTHY_JOBS && (await faults[process.env.PLANT]?.())) || sum;
      },
    },
    betweenRounds() {
      if (process.env.PLANT === 'memory') hoard.push(Buffer.alloc(100 << 20, 1));
    },
  };
};
