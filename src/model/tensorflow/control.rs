//! Calls, branches and loops: TensorFlow 2's functional ones, and TensorFlow 1's, which are made of switches.

use super::build::{Body, Builder, MAX_DEPTH, Place, node_name};
use super::frame::{Frame, Frames};
use super::proto;
use super::special::{self, ControlOp, Special};
use crate::error::{Result, bail, ensure};
use crate::model::call::Call;
use crate::model::common::movement::int_tensor;
use crate::model::graph::{Edge, Kind, Next};
use crate::model::item::Item;
use crate::model::lowering::{Lowered, Site, branching, identity, looping, op, parameter};
use crate::tensor::DType;

impl<'a> Builder<'a> {
    pub fn lower_control(
        &mut self,
        control: ControlOp,
        body: &mut Body<'a>,
        def: &'a proto::Node,
        site: &Site,
        inputs: &[Edge],
        place: Place,
    ) -> Result<usize> {
        match control {
            ControlOp::Call => self.call(site, &site.text("f", ""), inputs, body.with_waits(place)),
            ControlOp::If => {
                let branches =
                    ["then", "else"].map(|side| (side.into(), site.text(&format!("{side}_branch"), "")));
                let choose = |c: &Call, _| Ok(usize::from(!truth(c)?));
                self.branch(site, &branches, inputs, body.with_waits(place), choose)
            }
            ControlOp::Case => {
                let functions = site.texts("branches").unwrap_or_default().into_iter().zip(0..);
                let branches: Vec<_> =
                    functions.map(|(function, at)| (format!("branch{at}"), function)).collect();
                let choose = |c: &Call, count: usize| Ok((c.int(0)? as usize).min(count - 1));
                self.branch(site, &branches, inputs, body.with_waits(place), choose)
            }
            ControlOp::While => self.repeat(site, inputs, body.with_waits(place)),
            ControlOp::Switch => self.add(site.op, place, inputs, switch().typed([site.input(0); 2])),
            ControlOp::Merge => self.merge(body, def, site, inputs, place),
            ControlOp::Enter => self.enter(&mut body.frames, site, inputs, place),
            ControlOp::Exit => self.exit(&mut body.frames, site, inputs, place),
            ControlOp::NextIteration | ControlOp::LoopCondition => {
                self.add(site.op, place, inputs, identity())
            }
        }
    }

    /// The node itself remains as a name for the results.
    pub fn call(&mut self, site: &Site, function: &str, inputs: &[Edge], place: Place) -> Result<usize> {
        let (results, effects) = self.inline(function, inputs, place.clone())?;
        // Waiting for a value would keep it alive, and make the function copy a list that it changes.
        let wait = |edge: Edge| {
            if self.graph.nodes[edge.node].is(Kind::Switch) { edge } else { Edge::done(edge.node) }
        };
        let after = [place.after, effects, self.that_matter(inputs.to_vec()).into_iter().map(wait).collect()]
            .concat();
        let types: Vec<_> = results.iter().map(|&edge| self.graph.dtype(edge)).collect();
        self.add(site.op, Place { after, ..place }, &results, identity().typed(types))
    }

    /// Makes a function a scope of `owner`. Where `arguments` has no edge, the scope has a parameter.
    fn add_scope(
        &mut self,
        owner: usize,
        [label, function]: [&str; 2],
        arguments: &[Option<Edge>],
    ) -> Result<usize> {
        let (scope, name) =
            (self.graph.add_scope(owner), format!("{}/{label}", self.graph.nodes[owner].name));
        let mut edges = Vec::new();
        for (index, (argument, input)) in
            arguments.iter().zip(&self.source.function(function)?.header.inputs).enumerate()
        {
            let place = Place { name: format!("{name}/{}", input.name), scope, after: Vec::new() };
            edges.push(match argument {
                Some(edge) => *edge,
                None => Edge::first(self.add(
                    "_Arg",
                    place,
                    &[],
                    parameter(index, self.graph.nodes[owner].types[index]),
                )?),
            });
        }
        let (results, after) = self.inline(function, &edges, Place { name, scope, after: Vec::new() })?;
        (self.graph.scopes[scope].results, self.graph.scopes[scope].after) = (results, after);
        self.note_dependencies(owner);
        Ok(scope)
    }

    /// A branch reads its arguments straight from outside, so constants fold into it.
    fn branch(
        &mut self,
        site: &Site,
        branches: &[(String, String)],
        inputs: &[Edge],
        place: Place,
        choose: fn(&Call, usize) -> Result<usize>,
    ) -> Result<usize> {
        let count = branches.len();
        let (Some((selector, arguments)), 1..) = (inputs.split_first(), count) else {
            bail!(Model, "node '{}' has no condition, or no branches", place.name);
        };
        let owner = self.add(site.op, place, &[*selector], branching(move |c| choose(c, count)))?;
        let arguments: Vec<_> = arguments.iter().copied().map(Some).collect();
        for (label, function) in branches {
            let scope = self.add_scope(owner, [label, function], &arguments)?;
            self.graph.nodes[owner].types =
                self.graph.scopes[scope].results.iter().map(|&edge| self.graph.dtype(edge)).collect();
        }
        Ok(owner)
    }

    fn repeat(&mut self, site: &Site, inputs: &[Edge], place: Place) -> Result<usize> {
        const CONDITION: usize = 0;
        const BODY: usize = 1;
        let lowered = looping(|| {
            // Kept only while the condition runs, so that the body is the sole owner of what it changes.
            let mut state: Option<Vec<Item>> = None;
            Box::new(move |c| match state.take() {
                None => Ok(Next::Enter(CONDITION, state.insert(std::mem::take(&mut c.args)).clone())),
                Some(state) if truth(c)? => Ok(Next::Enter(BODY, state)),
                Some(state) => Ok(Next::Finish(state)),
            })
        });
        let owner = self.add(site.op, place, inputs, lowered.typed(site.inputs.iter().copied()))?;
        let body = self.source.function(&site.text("body", ""))?;
        // What the body hands on unchanged is read from outside, so that weights stay constants.
        let invariants: Vec<_> =
            inputs.iter().enumerate().map(|(at, &edge)| passes_through(body, at).then_some(edge)).collect();
        self.graph.nodes[owner].invariants =
            (0..inputs.len()).filter(|&at| invariants[at].is_some()).collect();
        for label in ["cond", "body"] {
            self.add_scope(owner, [label, &site.text(label, "")], &invariants)?;
        }
        Ok(owner)
    }

    fn enter(&mut self, frames: &mut Frames, site: &Site, inputs: &[Edge], place: Place) -> Result<usize> {
        let name = site.text("frame_name", "");
        let known = frames
            .iter()
            .find(|frame| frame.name == name && self.graph.nodes[frame.owner].scope == place.scope);
        let scope = if let Some(frame) = known {
            frame.scope
        } else {
            let depth = self.graph.visible_scopes(place.scope).count();
            ensure!(depth <= MAX_DEPTH, Model, "loops are nested deeper than the limit of {MAX_DEPTH}");
            let at = Place { name: name.clone(), scope: place.scope, after: Vec::new() };
            let owner = self.add("_Loop", at, &[], identity().typed::<DType>([]))?;
            self.mark_as_mattering(owner);
            frames.push(Frame {
                name,
                owner,
                scope: self.graph.add_scope(owner),
                next_values: Vec::new(),
                exits: Vec::new(),
            });
            self.graph.scopes.len() - 1
        };
        self.add(site.op, Place { scope, ..place }, inputs, identity())
    }

    fn merge(
        &mut self,
        body: &mut Body<'a>,
        def: &'a proto::Node,
        site: &Site,
        inputs: &[Edge],
        place: Place,
    ) -> Result<usize> {
        let (mut inputs, dtype) = (inputs.to_vec(), site.input(0));
        if let Some(back_edge) = def.inputs.iter().find(|input| body.is_back_edge(def, input)) {
            let frame = frame_of(&mut body.frames, &place)?;
            let at = Place { name: format!("{}/carried", place.name), scope: place.scope, after: Vec::new() };
            inputs.push(Edge::first(self.add("_Arg", at, &[], parameter(frame.next_values.len(), dtype))?));
            frame.next_values.push(back_edge);
        }
        // A loop's first value stays live, and the carried one, which comes last, wins over it.
        let lowered = op(|cx, c| match c.args.iter().rposition(|item| !item.is_dead()) {
            Some(live) => Ok([c.args.swap_remove(live), int_tensor(cx, &[], [live])?.into()]),
            None => Ok([Item::Dead, Item::Dead]),
        });
        self.add(site.op, place, &inputs, lowered.kind(Kind::Merge).typed([dtype, Some(DType::I32)]))
    }

    fn exit(&mut self, frames: &mut Frames, site: &Site, inputs: &[Edge], place: Place) -> Result<usize> {
        let (frame, &[value]) = (frame_of(frames, &place)?, inputs) else {
            bail!(Model, "node '{}' needs one input", place.name)
        };
        let result = Edge { node: frame.owner, output: frame.exits.len() };
        frame.exits.push(value);
        self.graph.nodes[frame.owner].types.push(site.input(0));
        let outside =
            Place { name: place.name, scope: self.graph.nodes[frame.owner].scope, after: Vec::new() };
        self.add(site.op, outside, &[result], identity())
    }

    /// Gives each TensorFlow 1 loop its results and its controller, now that all of it is known.
    pub fn close_frames(&mut self, body: &Body) -> Result<()> {
        for frame in &body.frames {
            let next_values = frame.next_values.iter().map(|reference| body.edge(reference));
            self.graph.scopes[frame.scope].results =
                next_values.chain(frame.exits.iter().copied().map(Ok)).collect::<Result<_>>()?;
            let count = frame.next_values.len();
            let turn = move |c: &mut Call| {
                if c.args.is_empty() {
                    return Ok(Next::Enter(0, vec![Item::Dead; count]));
                }
                let (exits, next_values) = (c.args.split_off(count), std::mem::take(&mut c.args));
                let goes_on = exits.iter().all(Item::is_dead) && !next_values.iter().all(Item::is_dead);
                Ok(if goes_on { Next::Enter(0, next_values) } else { Next::Finish(exits) })
            };
            self.graph.nodes[frame.owner].kernel = looping(move || Box::new(turn)).kernel;
        }
        Ok(())
    }
}

fn frame_of<'f, 'a>(frames: &'f mut Frames<'a>, place: &Place) -> Result<&'f mut Frame<'a>> {
    match frames.iter_mut().find(|frame| frame.scope == place.scope) {
        Some(frame) => Ok(frame),
        None => bail!(Model, "node '{}' closes a cycle or leaves a loop, but is in none", place.name),
    }
}

fn switch() -> Lowered {
    let lowered = op(|_, c| {
        let mut sides = [Item::Dead, Item::Dead];
        let taken = usize::from(c.flag(1)?);
        sides[taken] = c.args.swap_remove(0);
        Ok(sides)
    });
    lowered.kind(Kind::Switch)
}

/// A scalar is true unless it is zero or empty, and anything else unless it has no elements.
fn truth(c: &Call) -> Result<bool> {
    match c.view(0)? {
        x if x.rank() > 0 => Ok(!x.stored().is_empty()),
        x if x.dtype() == DType::String => Ok(!c.text(0)?.is_empty()),
        _ => c.flag(0),
    }
}

/// Whether a function's result number `index` is its argument of that number.
fn passes_through(function: &proto::Function, index: usize) -> bool {
    const MAX_IDENTITIES: usize = 4;
    let proto::Function { header, nodes, returns, .. } = function;
    let source = |reference: &&String| {
        let is_identity = |node: &proto::Node| special::find(&node.op) == Some(Special::Identity);
        nodes.iter().find(|node| node.name == node_name(reference) && is_identity(node))?.inputs.first()
    };
    let result = header.outputs.get(index).and_then(|output| returns.get(&output.name));
    let argument = header.inputs.get(index).map(|input| &input.name);
    std::iter::successors(result, source).take(MAX_IDENTITIES).any(|reference| Some(reference) == argument)
}
