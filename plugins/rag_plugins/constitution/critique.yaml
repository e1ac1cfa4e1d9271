# Regular expressions, matched against one sentence without regard to case.

# Words that only take up room, beside the critic's own cue for a sentence that claims nothing.
padding:
  - it('s| is) (important|worth|essential) (to note|noting|to mention|mentioning|to remember)( that)?
  - needless to say|it goes without saying( that)?|at the end of the day|in today's [\w-]+ world|as (you may|we all) know
  - without further ado|when all is said and done|as an ai( language model)?

# The user settles on what follows, or rules it out.
chooses:
  - (i|we)('ve| have)?( already)? (decided (on|to)|chose|chosen|picked|settled on|opted for)
  - (i'm|i am|we're|we are|i'll|we'll|let's) (go|going|stick|sticking|stay|staying) with
  - (i|we) (have|need|want) to (use|keep)|(i|we) prefer|^(please )?(use|keep|stick (to|with))
rules_out:
  - (don't|do not|never|won't|can't) (want to )?(use|add|include|suggest|recommend)|(i|we) (don't|do not) want
  - ^(please )?(no|avoid)(?= \w+(,? please)?\W*$)|without using

# The reply sets aside what follows, or adopts it.
sets_aside:
  - (?<!don't )(?<!not )(?<!never )(forget( about)?|ditch|abandon|scrap)
  - instead of|rather than|(don't|do not|shouldn't|should not|won't) (use|go with|bother with)|switch(ed)? (away )?from
adopts:
  - (?<!don't )(?<!not )(?<!never )(?<!can't )(?<!won't )(?<!shouldn't )(use|used|add|added|install|import|go with|went with|switch(ed)? to)

# The choice stays with the user.
offers:
  - if you|you (could|might|may|can)|consider|up to you|your call|alternatively|another option
