// The modules that load at their first use, so that a program pays only for those that it needs.

type Functions<Name extends string> = Record<Name, (...args: never[]) => unknown>;

/** Makes stand-ins for the functions of a module. */
function lazy<Module>(load: () => Module) {
  let module: Module | undefined;
  return <Name extends keyof Module & string>(name: Name) =>
    ((...args: never[]) => {
      module ??= load();
      return (module as Functions<Name>)[name](...args);
    }) as Module[Name];
}

export const fromImage = lazy<typeof import('./image')>(() => require('./image'));
export const fromSavedModel = lazy<typeof import('./saved_model')>(() => require('./saved_model'));
export const fromFileSystem = lazy<typeof import('./io/file_system')>(() => require('./io/file_system'));
export const fromNodeHttp = lazy<typeof import('./io/node_http')>(() => require('./io/node_http'));
export const fromTensorBoard = lazy<typeof import('./tensorboard')>(() => require('./tensorboard'));
export const fromFileFetch = lazy<typeof import('./io/file_fetch')>(() => require('./io/file_fetch'));
export const fromKeras3 = lazy<typeof import('./io/keras3/index')>(() => require('./io/keras3/index'));
export const fromRareKernels = lazy<typeof import('./kernels/rare')>(() => require('./kernels/rare'));
