//! Records ops on tensors that have a shape and no values, so that they can be planned once and run many times.

use std::cell::RefCell;
use std::sync::Arc;

use super::execute::{Execution, run_alone};
use super::listing::Listing;
use super::plan::Plan;
use super::runner::Engine;
use crate::error::{Error, Result, ensure};
use crate::ops::{Context, Device, Instruction};
use crate::parallel::cores;
use crate::tensor::{Buffer, Charge, DType, Shape, Tensor, Value, element_count};

/// Arithmetic on shapes is done while recording. A larger result is computed at each run, and not kept.
const MAX_FOLDED: usize = 4096;
/// A recurrent layer has ops for each of its steps, and a long sequence is better left to the queue.
const MAX_LINES: usize = 12_000;
/// Ops build masks and tables of indices for themselves, and a recording keeps them all. Larger ones are not recorded.
const MAX_TABLE_BYTES: usize = 256 << 10;

/// Where a run gets the value of a line that no pass computes.
enum Provision {
    Argument(usize),
    Constant(Arc<Value>),
    /// A form of an argument, which may have been kept with it from an earlier run.
    Form(Box<Form>),
}

struct Form {
    parent: usize,
    parent_shape: Shape,
    instruction: Instruction<()>,
}

impl Form {
    fn of(&self, cx: &dyn Context, parent: &Arc<Value>) -> Result<Arc<Value>> {
        if let Some(form) = parent.derived(&*self.instruction.op).filter(|form| form.is_ready()) {
            return Ok(form);
        }
        let Instruction { op, shape, dtype, .. } = self.instruction.clone();
        let inputs = [Tensor::new(self.parent_shape.clone(), parent.clone())?].into_iter().collect();
        Ok(cx.derive_anew(Instruction { op, inputs, shape, dtype })?.into_value())
    }
}

#[derive(Default)]
struct Record {
    listing: Listing,
    /// In the order of their lines.
    sources: Vec<(usize, Provision)>,
    arguments: usize,
    table_bytes: usize,
    /// The first line of each label.
    labels: Vec<(usize, usize)>,
}

impl Record {
    /// A stand-in has its line for a ticket.
    fn stand_in(line: usize, shape: Shape, dtype: DType) -> Result<Tensor> {
        let value = Value::pending(dtype, element_count(&shape)?);
        value.set_ticket(line as u64);
        Tensor::new(shape, value)
    }

    fn give(&mut self, source: Provision, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let line = self.listing.give(dtype, element_count(shape)?);
        self.sources.push((line, source));
        Self::stand_in(line, shape.into(), dtype)
    }
}

fn line_of(stand_in: &Tensor) -> usize {
    stand_in.value().ticket() as usize
}

pub struct Recorder<'a> {
    engine: &'a Engine,
    record: RefCell<Record>,
}

impl<'a> Recorder<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, record: RefCell::default() }
    }

    /// A stand-in for the next argument of a run.
    pub fn argument(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let record = &mut *self.record.borrow_mut();
        record.arguments += 1;
        record.give(Provision::Argument(record.arguments - 1), shape, dtype)
    }

    /// If one of the ops from here on fails, its run gives this label with the error.
    pub fn label(&self, label: usize) {
        let record = &mut *self.record.borrow_mut();
        let next = record.listing.lines.len();
        record.labels.pop_if(|(first, _)| *first == next);
        record.labels.push((next, label));
    }

    /// Plans the ops that lead to `results`, which are stand-ins.
    pub fn finish<'t>(self, results: impl IntoIterator<Item = &'t Tensor>) -> Recording {
        let Record { mut listing, mut sources, labels, .. } = self.record.into_inner();
        let results: Vec<_> = results.into_iter().map(line_of).collect();
        results.iter().for_each(|&line| listing.lines[line].is_observed = true);
        let plan = Plan::new(listing, self.engine.fuses());

        let mut is_needed: Vec<_> =
            plan.slots.iter().map(|slot| slot.is_touched || slot.is_observed).collect();
        for (line, source) in sources.iter().rev() {
            if let Provision::Form(form) = source {
                is_needed[form.parent] |= is_needed[*line];
            }
        }
        sources.retain(|(line, _)| is_needed[*line]);
        Recording { plan, sources, results, labels }
    }
}

impl Context for Recorder<'_> {
    fn device(&self) -> &Device {
        self.engine.device()
    }

    fn allocate(&self, dtype: DType, len: usize) -> Result<Buffer> {
        let table_bytes = &mut self.record.borrow_mut().table_bytes;
        *table_bytes = table_bytes.saturating_add(len.saturating_mul(dtype.size()));
        ensure!(*table_bytes <= MAX_TABLE_BYTES, Unsupported, "too many tables to record");
        self.engine.allocate(dtype, len)
    }

    fn make_room(&self, bytes: usize) {
        self.engine.make_room(bytes);
    }

    fn charge(&self, charge: &mut Charge, bytes: usize) -> Result<()> {
        self.engine.charge(charge, bytes)
    }

    fn submit(&self, instruction: Instruction) -> Result<Tensor> {
        let (len, dtype) = (element_count(&instruction.shape)?, instruction.dtype);
        if len == 0 {
            return self.engine.submit(instruction);
        }
        if len <= MAX_FOLDED && instruction.inputs.iter().all(|input| input.value().is_ready()) {
            let output = Value::ready(run_alone(self.device(), &instruction)?);
            return Tensor::new(instruction.shape, output);
        }
        let Record { listing, sources, .. } = &mut *self.record.borrow_mut();
        ensure!(listing.lines.len() < MAX_LINES, Unsupported, "too many ops to record");
        let shape = Shape::from_slice(&instruction.shape);
        let line = listing.push(instruction, |listing, input| {
            if !input.value().is_ready() {
                return line_of(input);
            }
            let line = listing.give(input.dtype(), input.len());
            sources.push((line, Provision::Constant(input.value().clone())));
            line
        });
        Record::stand_in(line, shape, dtype)
    }

    fn submit_once(&self, instruction: Instruction) -> Result<Tensor> {
        let input = instruction.inputs[0].clone();
        if input.value().is_ready() {
            return self.engine.submit_once(instruction);
        }
        if let Some(form) = input.value().derived(&*instruction.op) {
            return Tensor::new(instruction.shape, form);
        }
        let key = instruction.op.clone();
        let form = if self.is_given(&input) && element_count(&instruction.shape)? > 0 {
            let Instruction { op, shape, dtype, .. } = instruction;
            let instruction = Instruction { op, inputs: Default::default(), shape: shape.clone(), dtype };
            let source = Provision::Form(Box::new(Form {
                parent: line_of(&input),
                parent_shape: input.shape().into(),
                instruction,
            }));
            self.record.borrow_mut().give(source, &shape, dtype)?
        } else {
            self.submit(instruction)?
        };
        input.value().keep_derived(key, form.value().clone());
        Ok(form)
    }

    fn read<'t>(&self, tensor: &'t Tensor) -> Result<&'t Buffer> {
        ensure!(tensor.value().is_ready(), Unsupported, "it depends on data");
        tensor.value().buffer()
    }

    /// The check is an op like any other, and fails the run.
    fn confirm(&self, checked: &Tensor) -> Result<()> {
        if !checked.value().is_ready() {
            self.record.borrow_mut().listing.lines[line_of(checked)].is_check = true;
        }
        Ok(())
    }

    fn is_given(&self, tensor: &Tensor) -> bool {
        tensor.value().is_ready() || self.record.borrow().listing.instruction(line_of(tensor)).is_none()
    }
}

/// A plan, and all that it needs besides its arguments.
pub struct Recording {
    pub plan: Plan,
    sources: Vec<(usize, Provision)>,
    results: Vec<usize>,
    labels: Vec<(usize, usize)>,
}

impl Recording {
    /// About how much memory it keeps alive, apart from weights. Of a constant that others hold too, it counts a share.
    pub fn own_bytes(&self) -> usize {
        let constants = self.sources.iter().map(|(_, source)| match source {
            Provision::Constant(value) if value.weight().is_none() => {
                value.bytes() / Arc::strong_count(value)
            }
            _ => 0,
        });
        self.plan.own_bytes() + size_of_val(&self.sources[..]) + constants.sum::<usize>()
    }

    /// Runs the plan here and now, and gives its results. `explain` gets the error of an op, and its label.
    pub fn run(
        &self,
        engine: &Engine,
        arguments: Vec<Arc<Value>>,
        explain: impl Fn(Error, usize) -> Error,
    ) -> Result<Vec<Arc<Value>>> {
        let explain = |error: Error, line: usize| explain(error, self.label(line));
        let given = self.given(engine, arguments, explain)?;
        let computed = self.plan.passes.iter().map(|pass| (pass.line, &self.plan.slots[pass.line]));
        let observed = computed.filter(|(_, slot)| slot.is_observed);
        let observed: Vec<_> =
            observed.map(|(line, slot)| (line, Value::pending(slot.dtype, slot.len))).collect();
        let find =
            |line: usize| lookup(&observed, line).or_else(|| lookup(&given, line)).expect("a result's line");
        let results = self.results.iter().map(|&line| find(line).clone()).collect();

        engine.make_room(self.plan.peak_bytes);
        let _core = cores::occupy();
        let mut counters = self.plan.counters;
        let observed = observed.into_iter().map(|(_, value)| value).collect();
        for finished in Execution::new(&self.plan, engine.device(), given, observed) {
            finished.outcome.map_err(|error| explain(error, finished.line))?;
            counters.reused_buffers += usize::from(finished.has_overwritten);
            engine.check_abort()?;
        }
        engine.scheduler().add_counters(counters);
        Ok(results)
    }

    /// The values of the lines that no pass computes, all ready.
    fn given(
        &self,
        engine: &Engine,
        arguments: Vec<Arc<Value>>,
        explain: impl Fn(Error, usize) -> Error,
    ) -> Result<Vec<(usize, Arc<Value>)>> {
        let mut given = Vec::with_capacity(self.sources.len());
        for (line, source) in &self.sources {
            let value = match source {
                Provision::Constant(value) => value.clone(),
                Provision::Argument(number) => {
                    engine.scheduler().wait_for(&arguments[*number]);
                    arguments[*number].clone()
                }
                Provision::Form(form) => {
                    let parent = lookup(&given, form.parent).expect("a form comes after its parent");
                    form.of(engine, parent).map_err(|error| explain(error, *line))?
                }
            };
            given.push((*line, value));
        }
        Ok(given)
    }

    fn label(&self, line: usize) -> usize {
        let earlier = &self.labels[..self.labels.partition_point(|&(first, _)| first <= line)];
        earlier.last().map_or(0, |&(_, label)| label)
    }
}

/// In a list that is sorted by line.
fn lookup(values: &[(usize, Arc<Value>)], line: usize) -> Option<&Arc<Value>> {
    values.binary_search_by_key(&line, |(line, _)| *line).ok().map(|at| &values[at].1)
}
