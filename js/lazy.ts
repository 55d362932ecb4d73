type Functions<Name extends string> = Record<Name, (...args: never[]) => unknown>;

/** Stands for a function of a module until it is called. Each module adds half a millisecond to every start. */
export function lazy<Module extends Functions<Name>, Name extends string>(
  load: () => Module,
  name: Name,
): Module[Name] {
  let module: Module | undefined;
  return ((...args: never[]) => {
    module ??= load();
    return module[name](...args);
  }) as Module[Name];
}
