# RE2 patterns, matched against lower-case text with plain apostrophes and single spaces.

# A message with nothing but these, and punctuation, is not substantive.
small_talk:
  - (hi+|hey+|hello+|hiya|howdy|yo|greetings)( there| again| all)?
  - (good )?(morning|afternoon|evening|night)
  - how (are|r) (you|u)( doing)?( today)?|how's it going|what's up|sup
  - thanks?( you)?( a lot| so much| very much)?|thx|ty|cheers
  - ok(ay)?|cool|nice|great|yes|yeah|no|nope|sure|test(ing)?|(good)?bye

# The user is talking about the system itself.
meta_feedback:
  - \b(stop|quit|don't|do not|no need to)( keep)? (ask(ing)?|question(ing)?|prob(e|ing)|quiz(zing)?|check(ing)? in (on|with)) me\b
  - \b(stop|quit) (asking|probing)( (so many|these|those|follow.?up))?( questions|[.!,]|$)
  - \b(no more|enough( with the| of the)?) (follow.?up )?(questions|probes|check.?ins)\b
  - \b(you|u)( (keep|always|just|already|constantly|are|keep on))+ (ask(s|ed|ing)?|repeat(s|ed|ing)?|say(ing)? the same)\b
  - \bwhy (do|are|did|would) (you|u) (\w+ )?(ask|asking|repeat|repeating|end every)\b
  - \byou('re| are)? (ask(ed|ing)? (too|so) many|repeating yourself|looping|glitching|stuck in a loop)\b
  - \byour (system prompt|programming|algorithm|training( data)?|developers?|probes?|guidelines)\b
  - \b(your|these|those) (\w+ )?(questions|check.?ins|answer buttons) (are|feel|seem|get) (\w+ )?(annoying|repetitive|pointless|irritating|robotic|tiring|broken|weird)\b
  - \b(this|the) (bot|chatbot|assistant|ai|chat) (is|isn't|seems|keeps|feels|sounds|won't|doesn't)\b
  - \b(are|r) (you|u) (just |really |even )?(an? )?(ai|bot|chatbot|robot|llm|language model|real person|human)\b
  - \b(how (do|were) you (work|trained|built|programmed)|(what|which) (ai |language )?model are you)\s*([?.!,]|$)
  - \byou sound (like a (ro)?bot|robotic|scripted)\b

# What a probe asks about. The first type that matches counts; with none it is general.
checkpoints:
  repair:
    - \b(did|have|am) i (misunderst\w+|misread|miss(ed|ing)?|g[eo]t\w* (\w+ )?wrong)\b
    - \b(is|was) (this|that) (any )?(closer|better|clearer|more like)\b
    - \bwh(at|ere) did i (miss|g[eo]t? wrong)\b
  aspect:
    - \b(which|what|that|this|any) ((part|aspect|bit|detail|piece|side|point)s?|of (these|those|them))\b
    - \b(in particular|specifically)\b
  hook:
    - \b(resonate|ring(s)? (true|a bell)|makes? sense|sounds? (right|familiar|like you|good)|feels? (right|true|familiar))\b
    - \b(does|did) (that|this|it|any of (that|this)) (land|help|fit|match|answer|work for you)\b
    - \bis (that|this) (right|accurate|helpful|clear|what you (meant|wanted|needed|had in mind))\b
  vector:
    - \b(next|from here|going forward|move on|shall (we|i)|should (we|i)|ready to)\b
    - \b(would you like|do you want|want) (me )?to\b

# How a typed answer opens. The first that matches counts, so "not sure" is not a no.
answers:
  unclear:
    - unclear|huh|no idea|(i'm |i am )?(confused|lost)|what do you mean
    - (i )?(don't|dont|do not) (understand|follow|get it)
    - (i'm |i am )?not sure what you
  maybe:
    - maybe|perhaps|possibly|partly|partially|somewhat|kind of|kinda|sort of|sorta|a (little|bit)|in part|more or less
    - yes and no|(yes|yeah),? but|i guess|(i'm |i am )?not (sure|entirely)( (about|of) that)?($|[.,!;:])|(i )?(don't|dont) know($|[.,!;:])|idk
  "no":
    - no($|[.,!;:]| (it|that|not|i|way)\b)|nope|nah|not (really|at all|quite|for me|even close)
    - (absolutely|definitely|certainly|of course) not|(it|that) (doesn't|does not|didn't|isn't)|that's (not it|wrong|off)
  "yes":
    - yes|yeah|yep|yup|exactly|absolutely|definitely|spot on|very much so
    - (sure|correct|right)($|[.,!;:])|(it|that) (does|did|helps|fits|resonates)|that's (it|right)|(that )?makes sense
