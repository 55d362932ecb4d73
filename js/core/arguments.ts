// What the types in protocol.ts are made of.

/** A tensor as its front end knows it, by an id that `handleOf` can look up. */
export interface TensorArgument {
  dataId: object;
  shape: number[];
  dtype: string;
}

export type Argument = number | boolean | TensorArgument | Optional<Argument> | readonly Argument[];

/** Marks an argument that may be absent. */
export class Optional<T> {
  constructor(readonly value: T | null | undefined) {}
}

/** An option of a native enum. The property exists only for the type checker, to refuse any other number. */
export type ChoiceOf<Enum extends string> = number & { readonly choiceOf: Enum };

/** The fields of a native struct, in order. Only its `pack` function makes one. */
export type FieldsOf<Struct extends string> = readonly Argument[] & { readonly fieldsOf: Struct };
