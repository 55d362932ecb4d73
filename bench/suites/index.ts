import type { Suite } from '../suite';
import { graphs } from './graphs';
import { layers } from './layers';
import { memory } from './memory';
import { photos } from './photos';
import { programs } from './programs';
import { responsiveness } from './responsiveness';
import { scaling } from './scaling';

export const SUITES: Suite[] = [photos, programs, graphs, responsiveness, memory, scaling, layers];
