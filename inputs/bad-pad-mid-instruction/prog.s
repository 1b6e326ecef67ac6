	.file "prog.s"
	.include "macros.s"

	.text
	.globl guarded
	func guarded
	.cfi_personality 0x3, __gxx_personality_v0
	.cfi_lsda 0x3, .Llsda
	sub $24, %rsp
	.cfi_def_cfa_offset 32
	test %edi, %edi
	js guarded.cold
.Lcall:	call may_throw
.Lcall_end:
	xor %eax, %eax
.Lleave:
	add $24, %rsp
	.cfi_def_cfa_offset 8
	ret
	endfunc guarded

	.section .text.unlikely, "ax"
	func guarded.cold
	.cfi_def_cfa_offset 32
	mov $0x0b0f0b0f, %eax		# Five bytes.
	jmp .Lleave
	endfunc guarded.cold

	.section .gcc_except_table, "a"
	.p2align 2
.Llsda:
	.byte 0x03			# Pads are relative to this address:
	.long guarded.cold
	.byte 0x03			# Type table entries are 4-byte addresses.
	.uleb128 .Ltypes_end - .Lheader
.Lheader:
	.byte 0x01			# Call sites are ULEB128.
	.uleb128 .Lsites_end - .Lsites
.Lsites:
	.uleb128 .Lcall - guarded, .Lcall_end - .Lcall
	.uleb128 3			# Defect: inside the operand of the mov.
	.uleb128 1
.Lsites_end:
	.byte 1, 0			# One action: type 1.
	.p2align 2
	.long 0				# Type 1 catches everything.
.Ltypes_end:
