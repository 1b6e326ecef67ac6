/* Pairs that no compiler can be made to write; pairs.h explains the names. */
	.file "x86_64.S"
	.include "macros.s"
	.text

	.macro rules name, offset
	func \name
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx, \offset
	call one
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	endfunc \name
	.endm
	rules same_rules_1, -16
	rules same_rules_2, -16
	rules near_rules_1, -16
	rules near_rules_2, -24

	.macro personality name, routine
	func \name
	.cfi_personality 0x1b, \routine
	mov $41, %eax
	ret
	endfunc \name
	.endm
	personality same_personality_1, one
	personality same_personality_2, one
	personality near_personality_1, one
	personality near_personality_2, two

	.macro pad name, guarded, pad
	func \name
	.cfi_personality 0x1b, one
	.cfi_lsda 0x1b, .L\name
1:	call one
2:	call two
	ret
3:	nop
4:	ud2
	endfunc \name
	.pushsection .gcc_except_table, "a"
.L\name:
	.byte 0xff, 0xff, 1, 4, \guarded - \name, 5, \pad - \name, 0
	.popsection
	.endm
	pad same_pad_1, 1b, 3b
	pad same_pad_2, 1b, 3b
	pad near_pad_1, 1b, 3b
	pad near_pad_2, 1b, 4b
	pad near_call_site_1, 1b, 3b
	pad near_call_site_2, 2b, 3b

	.macro order name, first, second, section=.rodata
	func \name
	and $3, %edi
	lea 9f(%rip), %rdx
	movslq (%rdx,%rdi,4), %rax
	add %rdx, %rax
	jmp *%rax
1:	inc %esi
2:	inc %esi
3:	mov %esi, %eax
	ret
	endfunc \name
	.pushsection \section
	.p2align 2
9:	.long 3b - 9b, 3b - 9b, \first - 9b, \second - 9b
	.popsection
	.endm
	order same_order_1, 1b, 2b
	order same_order_2, 1b, 2b
	order near_order_1, 1b, 2b
	order near_order_2, 2b, 1b
	order near_writable_1, 1b, 2b, .data
	order near_writable_2, 1b, 2b, .data

	.macro slot name, symbol
	func \name
	add $42, %edi
	jmp *\symbol@GOTPCREL(%rip)
	endfunc \name
	.endm
	slot same_slot_1, putchar
	slot same_slot_2, putchar
	slot near_slot_1, putchar
	slot near_slot_2, srand

/* Runs over its end, into a function that returns RESULT. */
	.macro run_on name, result
	func \name
	add $43, %edi
	endfunc \name
	func \name\()_next
	lea \result(%rdi), %eax
	ret
	endfunc \name\()_next
	.endm
	run_on same_run_on_1, 1
	run_on same_run_on_2, 1
	run_on near_run_on_1, 2
	run_on near_run_on_2, 3

/* The same, by a conditional tail call. */
	.macro next_door name, result
	func \name
	test %edi, %edi
	js \name\()_next
	ret
	endfunc \name
	func \name\()_next
	lea \result(%rdi), %eax
	ret
	endfunc \name\()_next
	.endm
	next_door near_next_door_1, 4
	next_door near_next_door_2, 5

/* The same, after a call that returns. */
	.macro after_call name, result
	func \name
	call one
	endfunc \name
	func \name\()_next
	lea \result(%rdi), %eax
	ret
	endfunc \name\()_next
	.endm
	after_call near_after_call_1, 6
	after_call near_after_call_2, 7

/* The same, into code that has neither a name nor an unwind entry. */
	.macro past_end name, result
	func \name
	test %esi, %esi
	js 1f
	ret
	endfunc \name
1:	lea \result(%rdi), %eax
	ret
	.endm
	past_end near_past_end_1, 8
	past_end near_past_end_2, 9

/* The same, over padding. */
	.macro slide name, result
	.p2align 4
	func \name
	test %edx, %edx
	js 1f
	ret
	endfunc \name
1:	.p2align 4
	func \name\()_next
	lea \result(%rdi), %eax
	ret
	endfunc \name\()_next
	.endm
	slide near_slide_1, 10
	slide near_slide_2, 11

/* With a frame built, a branch to the end is a case that cannot happen. */
	.macro impossible name, result
	func \name
	push %rbx
	.cfi_def_cfa_offset 16
	test %edi, %edi
	js 1f
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	endfunc \name
1:	func \name\()_next
	lea \result(%rdi), %eax
	ret
	endfunc \name\()_next
	.endm
	impossible same_impossible_1, 12
	impossible same_impossible_2, 13

/* Nothing bounds the index, and the last entry is a tail call. */
	.macro unbounded name, last
	func \name
	lea 9f(%rip), %rdx
	movslq (%rdx,%rdi,4), %rax
	add %rdx, %rax
	jmp *%rax
1:	dec %esi
2:	mov %esi, %eax
	ret
	endfunc \name
	.pushsection .rodata
	.p2align 2
9:	.long 1b - 9b, 2b - 9b, \last - 9b
	.popsection
	.endm
	unbounded same_unbounded_1, 1b
	unbounded same_unbounded_2, 1b
	unbounded near_unbounded_1, one
	unbounded near_unbounded_2, two

	.macro inline name, value
	func \name
	mov 1f(%rip), %rax
	ret
1:	.byte 0xe8
	.long \value - 1b - 5
	.byte 0x90, 0x90, 0x90
	endfunc \name
	.endm
/* As code, both constants would be a call to the same place. */
	inline near_inline_1, 8f
	inline near_inline_2, 8f
	func inline_target
8:	ret
	endfunc inline_target

/* Reads what follows the function, by its distance from a label. */
	.macro distance name, value
	func \name
	lea 1f(%rip), %rax
1:	mov 2f - 1b(%rax), %eax
	ret
	endfunc \name
2:	.long \value
	.endm
	distance near_distance_1, 0xcccccc01
	distance near_distance_2, 0xcccccc02

	.macro counter name, value
	func \name
	call 1f
1:	pop %rax
	mov 2f - 1b(%rax), %eax
	ret
	endfunc \name
2:	.long \value
	.endm
	counter near_counter_1, 0xcccccc01
	counter near_counter_2, 0xcccccc02

	.macro unclear name
	func \name
	push %rbx
	.cfi_def_cfa_offset 16
	add %rsi, %rdi
	jmp *%rdi
	endfunc \name
	.endm
	unclear near_unresolved_1
	unclear near_unresolved_2

	.macro garbled name
	func \name
	nop
	.byte 0x06
	ret
	endfunc \name
	.endm
	garbled near_undecodable_1
	garbled near_undecodable_2

	.macro relative name
	func \name
	mov $44, %eax
	ret
	endfunc \name
	.pushsection .rodata
	.p2align 2
	.long \name - .
	.popsection
	.endm
	relative taken_relative_1
	relative taken_relative_2
