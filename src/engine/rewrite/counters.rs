use std::ops::AddAssign;

/// What became of the ops that have been planned.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    /// Ops after rewriting, each of which crosses memory once.
    pub passes: usize,
    pub epilogue_ops: usize,
    /// Elementwise ops whose result was never stored, apart from those in epilogues.
    pub chained_ops: usize,
    pub folded_pads: usize,
    pub sampled_ops: usize,
    pub reused_buffers: usize,
    /// Layers whose output went straight into the next, a few lines at a time.
    pub streamed_layers: usize,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.passes += other.passes;
        self.epilogue_ops += other.epilogue_ops;
        self.chained_ops += other.chained_ops;
        self.folded_pads += other.folded_pads;
        self.sampled_ops += other.sampled_ops;
        self.reused_buffers += other.reused_buffers;
        self.streamed_layers += other.streamed_layers;
    }
}
