	.file "prog.s"
	.include "macros.s"

	.text
	.globl guarded
	func guarded
	.cfi_personality 0x3, __gxx_personality_v0
	.cfi_lsda 0x3, .Llsda
	sub $24, %rsp
	.cfi_def_cfa_offset 32
.Lcall:	call may_throw
.Lcall_end:
	xor %eax, %eax
	add $24, %rsp
	.cfi_def_cfa_offset 8
	ret
	endfunc guarded

	.globl bystander
	func bystander
	mov %edi, %eax
.Lforeign:
	inc %eax
	ret
	endfunc bystander

	.section .gcc_except_table, "a"
	.p2align 2
.Llsda:
	.byte 0xff			# Pads are relative to the function start.
	.byte 0x03			# Type table entries are 4-byte addresses.
	.uleb128 .Ltypes_end - .Lheader
.Lheader:
	.byte 0x01			# Call sites are ULEB128.
	.uleb128 .Lsites_end - .Lsites
.Lsites:
	.uleb128 .Lcall - guarded, .Lcall_end - .Lcall
	.uleb128 .Lforeign - guarded	# Defect: the middle of bystander.
	.uleb128 1
.Lsites_end:
	.byte 1, 0			# One action: type 1.
	.p2align 2
	.long 0				# Type 1 catches everything.
.Ltypes_end:
