export * from 'onnxruntime-common';

export declare function listSupportedBackends(): { name: string; bundled: boolean }[];
