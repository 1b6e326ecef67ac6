/* Pairs that no compiler can be made to write; pairs.h explains the names. */
	.file "aarch64.S"
	.include "macros.s"

	.bss
	.p2align 4
low:	.zero 4096
high:	.zero 16

	.text
	.p2align 2

	.macro rules name, offset
	func \name
	str x30, [sp, #-16]!
	.cfi_def_cfa_offset 16
	.cfi_offset 30, \offset
	bl one
	ldr x30, [sp], #16
	.cfi_def_cfa_offset 0
	ret
	endfunc \name
	.endm
	rules same_rules_1, -16
	rules same_rules_2, -16
	rules near_rules_1, -16
	rules near_rules_2, -8

	.macro order name, first, second
	func \name
	and w0, w0, #3
	adrp x2, 9f
	add x2, x2, :lo12:9f
	ldrb w2, [x2, w0, uxtw]
	adr x3, 1f
	add x2, x3, w2, sxtb #2
	br x2
1:	add w1, w1, #1
2:	add w1, w1, #1
3:	mov w0, w1
	ret
	endfunc \name
	.pushsection .rodata
9:	.byte (\first - 1b) / 4, (\second - 1b) / 4, (3b - 1b) / 4, (3b - 1b) / 4
	.zero 4096
	.popsection
	.endm
	order same_order_1, 1b, 2b
	order same_order_2, 1b, 2b
	order near_order_1, 1b, 2b
	order near_order_2, 2b, 1b

/* The halves of the address lie blocks apart, the second before the first. */
	.macro apart name, symbol
	func \name
	b 2f
1:	add x0, x1, :lo12:\symbol
	ret
2:	adrp x1, \symbol
	b 1b
	endfunc \name
	.endm
	apart same_apart_1, low
	apart same_apart_2, low
	apart near_apart_1, low
	apart near_apart_2, high
	apart merged_apart_1, taken_apart_1
	apart merged_apart_2, taken_apart_2

	.macro leaf name, value
	func \name
	mov w0, #\value
	ret
	endfunc \name
	.endm
	leaf taken_apart_1, 41
	leaf taken_apart_2, 41

	func same_relaxed_1
	adrp x3, one
	add x3, x3, :lo12:one
	ret
	endfunc same_relaxed_1
	func same_relaxed_2
	nop
	adr x3, one
	ret
	endfunc same_relaxed_2

/* On the taken path, x0 is the argument and the offset a field's. */
	.macro either name, symbol
	func \name
	cbz x1, 1f
	adrp x0, \symbol
1:	add x0, x0, :lo12:\symbol
	ret
	endfunc \name
	.endm
	either near_either_1, taken_apart_1
	either near_either_2, taken_apart_2

/* The callee is known to leave x9 alone, so the last page outlives the call. */
	.macro outlives name, symbol
	func \name
	mov x10, x30
	adrp x9, low
	ldr w1, [x9, :lo12:low]
	adrp x9, high
	ldr w2, [x9, :lo12:high]
	adrp x9, \symbol
	bl same_apart_1
	ldr w0, [x9, :lo12:\symbol]
	ret x10
	endfunc \name
	.endm
	outlives near_outlives_1, low
	outlives near_outlives_2, high

	.macro pool name, value
	func \name
	ldr w0, 1f
	ret
1:	.long \value
	endfunc \name
	.endm
	pool same_pool_1, 0x12345678
	pool same_pool_2, 0x12345678
	pool near_pool_1, 0x12345679
	pool near_pool_2, 0x1234567a

/* Reads what follows the function, by its distance from a label. */
	.macro distance name, value
	func \name
	adr x0, 1f
1:	ldr w0, [x0, #8]
	ret
	endfunc \name
	.long \value
	.endm
	distance near_distance_1, 1
	distance near_distance_2, 2

#ifndef __PIC__
	leaf taken_in_pieces_1, 42
	leaf taken_in_pieces_2, 42
	func pieces
	movz x0, #:abs_g0_nc:taken_in_pieces_1
	movz x1, #:abs_g1:taken_in_pieces_2
	movk x0, #:abs_g1_nc:taken_in_pieces_1
	movk x1, #:abs_g0_nc:taken_in_pieces_2
	ret
	endfunc pieces
#endif
