// A released import path. Every kernel is Tenon's own, so none needs a bridge to the CPU backend.

export { kernelNamed as bridge } from './index';
