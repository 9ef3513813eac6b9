//! Barriers and work-group memory, within every kind of control flow.

use super::rig::{TestSubject, noise, output, portable, range, scalar};
use crate::lane::{Binding, Hashing};
use tercet_core::Element::U32;

const GROUP: usize = 24;

/// Runs `text` on groups of 6 by 2 by 2 work-items. Its function `run` takes a work-item's value and
/// gives a new one; `expected` does that for a whole group.
fn compare(subject: &TestSubject, text: &str, expected: impl Fn(&[u32], usize) -> u32) {
    let text = format!(
        "#define GROUP {GROUP}
#define WAIT barrier(CLK_LOCAL_MEM_FENCE)
uint member(void) {{ return (get_local_id(2) * 2 + get_local_id(1)) * 6 + get_local_id(0); }}
{text}
kernel void k(global uint* values, local uint* shared) {{
    size_t at = (get_group_id(2) * get_num_groups(0) + get_group_id(0)) * GROUP + member();
    values[at] = run(values[at], shared, member());
}}"
    );
    let (mut rig, values) = (subject.lane(), noise::<u32>(1, 6 * GROUP));
    let of_group = |group| Vec::from_iter((0..GROUP).map(|member| expected(group, member)));
    let expected: Vec<_> = values.chunks(GROUP).flat_map(of_group).collect();
    for variant in rig.variants(&portable("k", &text)) {
        let data = rig.upload(&values);
        let args = [output(data, U32), Binding::Local(4 * GROUP as u32)];
        rig.lane.launch(variant, &range(&[18, 2, 4], Some(&[6, 2, 2])), &args).unwrap();
        rig.expect(data, Hashing::AsIs, &expected);
    }
}

fn sum<'a>(values: impl IntoIterator<Item = &'a u32>) -> u32 {
    values.into_iter().fold(0, |all, value| all.wrapping_add(*value))
}

pub fn a_function_that_waits_can_be_called_within_an_expression(subject: &TestSubject) {
    const TEXT: &str = "
uint from(uint value, local uint* shared, uint me, uint other) {
    shared[me] = value; WAIT;
    value = shared[other % GROUP]; WAIT;
    return value;
}
uint total(uint value, local uint* shared, uint me) {
    shared[me] = value;
    for (uint step = 16; step > 0; step /= 2) {
        WAIT;
        if (me < step && me + step < GROUP) shared[me] += shared[me + step];
    }
    WAIT;
    return from(shared[0], shared, me, 0);
}
uint run(uint value, local uint* shared, uint me) {
    uint next = from(from(value, shared, me, me + 1), shared, me, me + 2);
    return value * 3 + (next ^ total(value, shared, me));
}";
    compare(subject, TEXT, |group, me| {
        group[me].wrapping_mul(3).wrapping_add(group[(me + 3) % GROUP] ^ sum(group))
    });
}

pub fn private_values_outlast_a_barrier(subject: &TestSubject) {
    const TEXT: &str = "
typedef struct { uchar low; uint parts[3]; } Pair;
Pair paired(uint part) { Pair pair = {0, {part}}; return pair; }
uint first_after_wait(const uint* parts) { WAIT; return parts[0]; }
uint run(uint value, local uint* shared, uint me) {
    me = first_after_wait(paired(me).parts);
    uint table[3] = {value, 1}, hidden = value >> 1, *pointer = &hidden, turns = 0;
    uint4 vector = (uint4)(value, me, 2, 3);
    Pair pair = {value, {me}};
    do {
        uint fresh;
        fresh += me;
        WAIT;
        table[turns] += fresh;
        vector.xy += vector.zw;
        *pointer ^= 1 << turns;
    } while (++turns < 3);
    return table[0] + table[1] + table[2] + *pointer + vector.x + vector.y + pair.low + pair.parts[0];
}";
    compare(subject, TEXT, |group, me| {
        let (value, me) = (group[me], me as u32);
        sum(&[value, 1 + 3 * me, value >> 1 ^ 7, value, 6 + me + 9, value & 255, me])
    });
}

pub fn a_group_jumps_around_its_barriers_together(subject: &TestSubject) {
    const TEXT: &str = "
uint run(uint value, local uint* shared, uint me) {
    for (int turn = 0;; turn++) {
        if (turn == 1) continue;
        switch (turn) {
        case 0: shared[me] = value; WAIT;
        case 2: value += shared[GROUP - 1 - me]; WAIT; break;
        default: if (turn == 3) { value ^= 5; WAIT; } else return value;
        }
    }
}";
    compare(subject, TEXT, |group, me| {
        group[GROUP - 1 - me].wrapping_mul(2).wrapping_add(group[me]) ^ 5
    });
}

pub fn a_loop_with_barriers_can_end_on_shared_data(subject: &TestSubject) {
    const TEXT: &str = "
uint run(uint value, local uint* shared, uint me) {
    uint turns = 0;
    for (;;) {
        atomic_max(shared + turns % 2, value >> 28 >> turns);
        atomic_add(shared + 2, 1);
        WAIT;
        uint largest = shared[turns % 2];
        WAIT;
        if (me == 0) shared[turns % 2] = 0;
        if (largest == 0) break;
        turns++;
    }
    return shared[2] + shared[3];
}";
    compare(subject, TEXT, |group, _| {
        let largest = group.iter().max().unwrap() >> 28;
        GROUP as u32 * (33 - largest.leading_zeros())
    });
}

pub fn local_parameters_lie_apart_and_start_as_zeros(subject: &TestSubject) {
    const TEXT: &str = "
kernel void k(local uchar* a, global uint* y, local uint4* b, uint n, local uint* c) {
    uint me = get_local_id(0), next = (me + 1) % 5;
    a[me] += me; b[me] += (uint4)(10 * me); c[me] += n * me;
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = a[next] + b[next].w + c[next];
}";
    let mut rig = subject.lane();
    for variant in rig.variants(&portable("k", TEXT)) {
        let (y, [a, b, c]) = (rig.zeros::<u32>(10), [5, 5 * 16, 5 * 4].map(Binding::Local));
        let args = [a, output(y, U32), b, scalar(100_u32), c];
        rig.lane.launch(variant, &range(&[10], Some(&[5])), &args).unwrap();
        rig.expect(y, Hashing::AsIs, &[111_u32, 222, 333, 444, 0].repeat(2));
    }
}

pub fn a_required_group_size_is_a_limit(subject: &TestSubject) {
    let text = "__attribute__((reqd_work_group_size(8, 1 + 1, 1))) kernel void k(global uint* x) { *x = 1; }";
    let mut rig = subject.lane();
    let image = rig.compile(&portable("k", text));
    assert_eq!(rig.lane.programs().load(&image).unwrap().1.required_group, Some([8, 2, 1]));
}
