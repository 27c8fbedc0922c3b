#include "bpf.h"

#include "unit.h"

void bpf_check(const struct filter *filter)
{
	expect(filter->count > 0 && filter->count <= BPF_MAXINSNS, "%zu instructions",
	       filter->count);
	for (size_t at = 0; at < filter->count; at++) {
		const struct sock_filter *step = &filter->items[at];
		size_t skip = 0;

		if (BPF_CLASS(step->code) == BPF_JMP)
			skip = BPF_OP(step->code) == BPF_JA ? step->k : MAX(step->jt, step->jf);
		expect(BPF_CLASS(step->code) == BPF_RET || at + 1 + skip < filter->count,
		       "instruction %zu leads out of the program", at);
		expect(BPF_CLASS(step->code) != BPF_LD || (step->k % sizeof(uint32_t) == 0 &&
		                                           step->k < sizeof(struct seccomp_data)),
		       "instruction %zu loads from offset %u", at, step->k);
	}
}

uint32_t bpf_run(const struct filter *filter, const struct seccomp_data *call)
{
	uint32_t accumulator = 0;

	for (const struct sock_filter *step = filter->items;; step++) {
		switch (step->code) {
		case BPF_LD | BPF_W | BPF_ABS:
			memcpy(&accumulator, (const char *)call + step->k, sizeof(accumulator));
			break;
		case BPF_ALU | BPF_AND:
			accumulator &= step->k;
			break;
		case BPF_JMP | BPF_JA:
			step += step->k;
			break;
		case BPF_JMP | BPF_JEQ:
			step += accumulator == step->k ? step->jt : step->jf;
			break;
		case BPF_JMP | BPF_JGT:
			step += accumulator > step->k ? step->jt : step->jf;
			break;
		case BPF_JMP | BPF_JGE:
			step += accumulator >= step->k ? step->jt : step->jf;
			break;
		case BPF_JMP | BPF_JSET:
			step += accumulator & step->k ? step->jt : step->jf;
			break;
		case BPF_RET:
			return step->k;
		default:
			unit_fail(__FILE__, __LINE__, "unknown instruction %#x", step->code);
		}
	}
}
