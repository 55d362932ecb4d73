type Functions<Name extends string> = Record<Name, (...args: never[]) => unknown>;

/** Makes stand-ins for the functions of a module, which loads when one of them is first called. */
export function standIns<Module>(load: () => Module) {
  let module: Module | undefined;
  return <Name extends keyof Module & string>(name: Name) =>
    ((...args: never[]) => {
      module ??= load();
      return (module as Functions<Name>)[name](...args);
    }) as Module[Name];
}
