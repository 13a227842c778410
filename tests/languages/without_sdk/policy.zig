//! Prefers, or requires, nodes that carry a label. It uses no SDK and no generated bindings.
//!
//! In the canonical ABI a handle is a number, a string or a list is a pointer and a length, and an option or a result
//! starts with a byte that tells its case. An import writes a value that takes more than one number through a last
//! parameter, and an export returns a pointer to it.

const std = @import("std");

/// An instance serves one call, so nothing is freed.
const allocator = std.heap.wasm_allocator;

const Handle = u32;

fn List(comptime T: type) type {
    return extern struct {
        ptr: [*]const T,
        len: usize,

        fn items(list: @This()) []const T {
            return list.ptr[0..list.len];
        }
    };
}

fn Option(comptime T: type) type {
    return extern struct { is_some: bool, value: T };
}

const String = List(u8);
const TextColumn = extern struct { values: List(Option(String)), index: List(u32) };
/// `result<_, string>`
const Outcome = extern struct { is_error: bool, message: String = undefined };
/// `result<option<list<u8>>, string>`, in its first case.
const Scores = extern struct { is_error: bool = false, scores: Option(List(u8)) };

const context = struct {
    extern "wasched:policy/context@1.1.0" fn args(json: *String) void;
    extern "wasched:policy/context@1.1.0" fn @"rows-are-independent"() void;
};

const cluster = struct {
    extern "wasched:policy/cluster@1.1.0" fn @"[method]nodes.label"(Handle, [*]const u8, usize, *TextColumn) void;
    extern "wasched:policy/cluster@1.1.0" fn @"[resource-drop]nodes"(Handle) void;
    extern "wasched:policy/cluster@1.1.0" fn @"[resource-drop]pod"(Handle) void;
};

const predicate = struct {
    extern "wasched:policy/predicate-types@1.1.0" fn @"[method]verdicts.reject"(
        verdicts: Handle,
        rows: [*]const u32,
        row_count: usize,
        reasons: [*]const String,
        reason_count: usize,
        preemption_may_help: bool,
    ) void;
    extern "wasched:policy/predicate-types@1.1.0" fn @"[resource-drop]verdicts"(Handle) void;
};

const describer = struct {
    extern "wasched:policy/describer-types@1.1.0" fn @"[method]description.arguments"(Handle, [*]const u8, usize) void;
    extern "wasched:policy/describer-types@1.1.0" fn @"[resource-drop]description"(Handle) void;
};

const success = Outcome{ .is_error = false };
var scored: Scores = undefined;

const Arguments = struct { label: []const u8, value: []const u8, required: bool = false };

const schema =
    \\{"type": "object", "required": ["label", "value"], "additionalProperties": false,
    \\ "properties": {"label": {"type": "string"}, "value": {"type": "string"}, "required": {"type": "boolean"}}}
;

/// The host has checked them against the schema.
fn readArguments() Arguments {
    var json: String = undefined;
    context.args(&json);
    return std.json.parseFromSliceLeaky(Arguments, allocator, json.items(), .{}) catch @trap();
}

/// Returns 100 for each row that has the label's value, and 0 for the others.
fn scoresOf(nodes: Handle, arguments: Arguments) []const u8 {
    var column: TextColumn = undefined;
    cluster.@"[method]nodes.label"(nodes, arguments.label.ptr, arguments.label.len, &column);
    const scores = allocator.alloc(u8, column.index.len) catch @trap();
    for (scores, column.index.items()) |*score, index| {
        const label = column.values.items()[index];
        score.* = if (label.is_some and std.mem.eql(u8, label.value.items(), arguments.value)) 100 else 0;
    }
    return scores;
}

export fn @"wasched:policy/predicate@1.1.0#filter"(pod: Handle, batch: Handle, out: Handle) *const Outcome {
    defer cluster.@"[resource-drop]pod"(pod);
    defer cluster.@"[resource-drop]nodes"(batch);
    defer predicate.@"[resource-drop]verdicts"(out);
    context.@"rows-are-independent"();
    const arguments = readArguments();
    if (!arguments.required) return &success;

    var rows: std.ArrayList(u32) = .empty;
    for (scoresOf(batch, arguments), 0..) |score, row| {
        if (score == 0) rows.append(allocator, row) catch @trap();
    }
    const reason = "node(s) didn't have the required label";
    const reasons = [_]String{.{ .ptr = reason, .len = reason.len }};
    predicate.@"[method]verdicts.reject"(out, rows.items.ptr, rows.items.len, &reasons, reasons.len, false);
    return &success;
}

export fn @"wasched:policy/scorer@1.1.0#score"(pod: Handle, feasible: Handle) *const Scores {
    defer cluster.@"[resource-drop]pod"(pod);
    defer cluster.@"[resource-drop]nodes"(feasible);
    context.@"rows-are-independent"();
    const scores = scoresOf(feasible, readArguments());
    scored = .{ .scores = .{ .is_some = true, .value = .{ .ptr = scores.ptr, .len = scores.len } } };
    return &scored;
}

export fn @"wasched:policy/describer@1.1.0#describe"(out: Handle) *const Outcome {
    defer describer.@"[resource-drop]description"(out);
    describer.@"[method]description.arguments"(out, schema, schema.len);
    return &success;
}

/// The host calls this for the memory of each string and list that it hands over. No value is aligned beyond 8 bytes.
export fn cabi_realloc(old: [*]allowzero const u8, old_size: usize, _: usize, size: usize) [*]u8 {
    const block = std.mem.sliceAsBytes(allocator.alloc(u64, size / 8 + 1) catch @trap());
    const kept = @min(old_size, size);
    @memcpy(block[0..kept], old[0..kept]);
    return block.ptr;
}
